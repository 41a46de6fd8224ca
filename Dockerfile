FROM rust:1.95-slim-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
WORKDIR /src
COPY requirements.lock ./
RUN python3 -m venv /opt/build && /opt/build/bin/pip install --constraint requirements.lock maturin
COPY Cargo.toml Cargo.lock pyproject.toml README.md LICENSE ./
COPY rust rust
COPY python python
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    /opt/build/bin/maturin build --release --out /wheels

FROM python:3.13-slim-bookworm
RUN --mount=from=build,source=/wheels,target=/wheels \
    --mount=source=requirements.lock,target=/requirements.lock \
    pip install --no-cache-dir --only-binary :all: --constraint /requirements.lock "$(echo /wheels/*.whl)[aws,console,hashivault,lineage]"
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["tidegate"]
CMD ["--help"]
