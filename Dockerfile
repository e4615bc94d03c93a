ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
# The base has no compiler, so only wheels will do. They come first, so that a change of the code reuses their layer.
COPY requirements/build.txt requirements/runtime.txt requirements/
RUN python3 -m venv /opt/builder && python3 -m venv --without-pip /opt/traingate \
    && /opt/builder/bin/pip install --no-cache-dir --only-binary :all: --require-hashes -r requirements/build.txt \
    && /opt/builder/bin/pip --python /opt/traingate \
        install --no-cache-dir --only-binary :all: --require-hashes -r requirements/runtime.txt
COPY pyproject.toml hatch_build.py README.md LICENSE ./
COPY policies policies
COPY webhook webhook
# With no index, this fails if the lock no longer has what pyproject.toml asks for.
RUN /opt/builder/bin/hatchling build --target wheel \
    && /opt/builder/bin/pip --python /opt/traingate install --no-cache-dir --no-index dist/*.whl

FROM ${BASE}
COPY --from=build /opt/traingate /opt/traingate
ENV PATH=/opt/traingate/bin:$PATH
# glibc would keep freed memory for each of many threads, which doubles a worker's size under a flood of large reviews.
ENV MALLOC_ARENA_MAX=1
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["traingate"]
CMD ["--help"]
