# docker build --tag cwac-mcp .
# docker build --tag cwac-mcp-worker --target worker .
# docs/clients.md says how to run them.

FROM python:3.15-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/cwac-mcp && /opt/cwac-mcp/bin/pip install --no-cache-dir "/source[cluster]"

FROM python:3.15-slim-bookworm AS base
# The browser opens strangers' pages, so it must be Debian's newest and not a pinned one.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates chromium-headless-shell fonts-liberation fonts-noto-core tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home cwac \
    && install --directory --owner cwac --group cwac /scans
COPY --from=build /opt/cwac-mcp /opt/cwac-mcp
ENV PATH=/opt/cwac-mcp/bin:$PATH CWAC_OUTPUT_DIR=/scans
USER 1000:1000
WORKDIR /home/cwac

FROM base AS worker
ENTRYPOINT ["tini", "--", "dask", "worker", "--nworkers", "1"]

FROM base AS server
VOLUME /scans
EXPOSE 8000
ENTRYPOINT ["tini", "--", "cwac-mcp"]
