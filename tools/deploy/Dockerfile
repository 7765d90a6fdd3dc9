# The vcast command and the C library. Build it at the root of the repository:
#   docker build -f tools/deploy/Dockerfile -t vcast:0.1.0 .
FROM rust:1.89-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path tools --root /out && bindings-c/install /out

FROM debian:bookworm-slim
COPY --from=build /out/bin /usr/local/bin
COPY --from=build /out/lib/libvcast.so.0 /usr/local/lib/
RUN ldconfig && useradd --uid 10001 --no-create-home vcast
USER 10001
EXPOSE 27401/udp 9427/tcp
CMD ["vcast", "--help"]
