# From the top of the repository: docker build --file deploy/Dockerfile --tag idmint:0.1.1 .

FROM rust:1.95-slim-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin idmint

# The builder's release of Debian, since the binary links to its C library.
FROM debian:trixie-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /source/target/release/idmint /usr/local/bin/idmint
# For SQLite. A new volume takes its owner from the folder that it covers.
RUN install -d -o 10001 -g 10001 /data
WORKDIR /data
# A number, because Kubernetes cannot check runAsNonRoot against a name.
USER 10001:10001

# No store is set: containers that each had a file of their own would hand out the same IDs.
ENV IDMINT_LISTEN=0.0.0.0:8080
EXPOSE 8080
# The image has no HTTP client but bash.
HEALTHCHECK --interval=5s --timeout=3s --start-period=30s \
    CMD ["bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/${IDMINT_LISTEN##*:} && printf 'GET /readyz HTTP/1.0\\r\\n\\r\\n' >&3 && read -r _ status _ <&3 && [[ $status == 200 ]]"]
ENTRYPOINT ["idmint"]
CMD ["serve"]
