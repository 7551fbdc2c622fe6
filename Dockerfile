# Debian, since Temporal's native core needs glibc.
FROM node:22.22.0-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:22.22.0-bookworm-slim
# util-linux has setpriv, through which a killed worker takes its talosctl processes with it.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates util-linux \
 && rm -rf /var/lib/apt/lists/*
COPY --from=ghcr.io/siderolabs/talosctl:v1.12.7 /talosctl /usr/local/bin/talosctl
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/firstboot
# A new volume takes its owner from this folder.
RUN install -d -o 1000 -g 1000 -m 700 /var/lib/firstboot /var/lib/firstboot/backups
ENV NODE_ENV=production FIRSTBOOT_HOME=/var/lib/firstboot
# The image's "node" user, by number so that Kubernetes can check runAsNonRoot.
USER 1000:1000
ENTRYPOINT ["firstboot"]
CMD ["worker"]
