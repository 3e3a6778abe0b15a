FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /rankwatch .

# Alpine brings root certificates for chat and OIDC, and wget for the health check.
FROM alpine:3
COPY --from=build /rankwatch /usr/local/bin/rankwatch
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["rankwatch"]
CMD ["serve", "--listen", "0.0.0.0:8080"]
