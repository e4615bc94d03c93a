name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          # The upgrade tests run earlier releases, which they take from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements/*.txt
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      # .ci/run installs only what it does not find, and the runner has other versions of these three.
      - run: >-
          micromamba create --yes --prefix "$PWD/.tools" --channel conda-forge
          kubernetes-client=1.34 kubernetes-helm kustomize
      - name: Download upstream's CRDs, so that a test can show one of our schemas to be wrong
        run: |
          python -m scripts.upstream_crds "$RUNNER_TEMP/upstream"
          echo "UPSTREAM_FIXTURES=$RUNNER_TEMP/upstream" >> "$GITHUB_ENV"
      # The tests on a real node need root.
      - run: sudo --preserve-env env "PATH=$PATH" .ci/run

  image:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build --tag traingate:ci .
      - name: Judge a manifest, as confined as in the chart's pod
        run: >-
          docker run --rm --interactive --network none --read-only --tmpfs /tmp --cap-drop ALL traingate:ci check -
          < examples/manifests/pytorch.yaml

  publish:
    if: github.ref_type == 'tag'
    needs: [test, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ghcr.io
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Package the chart, with the published image as its default
        run: |
          version=${GITHUB_REF_NAME#v}
          if ! grep --quiet --line-regexp --fixed-strings "appVersion: $version" charts/traingate/Chart.yaml; then
            echo "the tag $GITHUB_REF_NAME is not the version in charts/traingate/Chart.yaml" >&2
            exit 1
          fi
          # A registry takes only lower case.
          image="$REGISTRY/${GITHUB_REPOSITORY,,}"
          sed --in-place "s|^  repository: traingate$|  repository: $image|" charts/traingate/values.yaml
          helm package charts/traingate --destination dist
          printf 'VERSION=%s\nIMAGE=%s\n' "$version" "$image" >> "$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Push the image, and then the chart that names it
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE:$VERSION" --push .
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm push "dist/traingate-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
