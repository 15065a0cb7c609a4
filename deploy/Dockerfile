# From the repository's root: docker build -f deploy/Dockerfile -t baserate:0.1.0 .
FROM python:3.11.13-slim-bookworm AS build
COPY pyproject.toml README.md LICENSE /source/
COPY dashboards/sources /source/dashboards/sources
COPY src /source/src
RUN python -m venv /opt/baserate && /opt/baserate/bin/pip install --no-cache-dir '/source[aws]'

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/baserate /opt/baserate
RUN useradd --uid 10001 --no-create-home baserate && install -d -o baserate -g baserate /data
# The package is read-only, so its compiled kernels are kept elsewhere.
ENV PATH=/opt/baserate/bin:$PATH PYTHONUNBUFFERED=1 NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["baserate"]
CMD ["--help"]
