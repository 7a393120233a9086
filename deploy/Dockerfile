# The hub. Build it from the top of the repository: docker build -f deploy/Dockerfile .
FROM python:3.11.13-slim-trixie AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY coordinator coordinator
COPY agents agents
RUN python -m venv /opt/nightcrew && /opt/nightcrew/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11.13-slim-trixie
# Debian 13's nats-server is new enough. Git is for archives, and tini reaps the processes that the hub detaches.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git nats-server tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home crew \
    && install --directory --owner crew --group crew --mode 0700 /data /nodes
COPY --from=build /opt/nightcrew /opt/nightcrew
ENV PATH=/opt/nightcrew/bin:$PATH NIGHTCREW_HOME=/data
USER crew
WORKDIR /data
VOLUME /data
EXPOSE 4747 9747
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9747/readyz', timeout=5)"]
ENTRYPOINT ["tini", "--", "nightcrew", "up", "--foreground", "--listen", "0.0.0.0:4747", "--metrics", "0.0.0.0:9747", "--host", "hub"]
