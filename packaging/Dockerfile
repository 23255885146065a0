# From the repository's root: docker build -f packaging/Dockerfile -t holdover .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path crates/server --root /usr/local

FROM debian:bookworm-slim
# The newest certificates are wanted, so their version is not pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 0700 /data
COPY --from=build /usr/local/bin/holdover /usr/local/bin/holdover
USER 10001:10001
# Listening beyond loopback needs a password: set HOLDOVER_REQUIREPASS.
ENV HOLDOVER_BIND=0.0.0.0 HOLDOVER_DIR=/data/holdover
VOLUME /data
EXPOSE 6379
HEALTHCHECK CMD ["holdover", "status"]
ENTRYPOINT ["holdover"]
