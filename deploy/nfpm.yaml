# scripts/dist runs nfpm in the folder that it has staged.
name: rankwatch
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The rankwatch authors
description: Finds the rank that holds an MPI job up
license: Apache-2.0
suggests: [postgresql]
contents:
  - {src: bin/rankwatch, dst: /usr/bin/rankwatch}
  - {src: lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: lib/sysusers.d/rankwatch.conf, dst: /usr/lib/sysusers.d/rankwatch.conf}
  - {src: etc/rankwatch/config.yaml, dst: /etc/rankwatch/config.yaml, type: config|noreplace}
  - {src: share/rankwatch, dst: /usr/share/rankwatch, type: tree}
  - {src: share/doc/rankwatch, dst: /usr/share/doc/rankwatch, type: tree}
  - {src: share/bash-completion/completions/rankwatch, dst: /usr/share/bash-completion/completions/rankwatch}
  - {src: share/zsh/site-functions/_rankwatch, dst: /usr/share/zsh/site-functions/_rankwatch, packager: rpm}
  - {src: share/zsh/site-functions/_rankwatch, dst: /usr/share/zsh/vendor-completions/_rankwatch, packager: deb}
  - {src: share/fish/vendor_completions.d/rankwatch.fish, dst: /usr/share/fish/vendor_completions.d/rankwatch.fish}
scripts:
  postinstall: ../postinstall
  postremove: ../postremove
