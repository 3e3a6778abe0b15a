#!/bin/sh
# Copies the libraries and fonts that the pages embed out of node_modules, each
# with its licence. Run it after changing their versions in package.json.
set -eu
cd "$(dirname "$0")"

copy() {
	from=node_modules/$1 to=static/vendor/$2
	shift 2
	mkdir -p "$to"
	for file in LICENSE "$@"; do
		cp "$from/$file" "$to/"
	done
}

copy uplot uplot dist/uPlot.esm.js dist/uPlot.min.css
copy idiomorph idiomorph dist/idiomorph.esm.js
copy @fontsource-variable/inter inter files/inter-latin-wght-normal.woff2
copy @fontsource-variable/jetbrains-mono jetbrains-mono files/jetbrains-mono-latin-wght-normal.woff2
