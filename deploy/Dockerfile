# From the project's root: docker build -f deploy/Dockerfile -t cat-monitor .
FROM python:3.11-slim AS build
COPY pyproject.toml README.md /src/
COPY monitor /src/monitor
RUN python -m venv /opt/catmon && /opt/catmon/bin/pip install --no-cache-dir "/src[postgresql,mysql]"

FROM python:3.11-slim
RUN groupadd --gid 10001 catmon \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/catmon --shell /usr/sbin/nologin catmon \
    && install -d -o catmon -g catmon -m 700 /var/lib/catmon
COPY --from=build /opt/catmon /opt/catmon
ENV PATH=/opt/catmon/bin:$PATH MPLCONFIGDIR=/tmp/matplotlib PYTHONUNBUFFERED=1
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Every command finds config.yaml here.
WORKDIR /etc/catmon
VOLUME /var/lib/catmon
EXPOSE 9877
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9877/healthz', timeout=5)"]
ENTRYPOINT ["catmon"]
CMD ["run"]
