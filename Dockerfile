ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY policies policies
COPY webhook webhook
RUN python3 -m venv /opt/traingate && /opt/traingate/bin/pip install --no-cache-dir .

FROM ${BASE}
COPY --from=build /opt/traingate /opt/traingate
# /tmp is the one folder that it writes to.
ENV PATH=/opt/traingate/bin:$PATH XDG_CACHE_HOME=/tmp
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["traingate"]
CMD ["--help"]
