// Package migrations holds the schema, as SQL for goose. A released file is
// never edited: change the schema with a new one.
package migrations

import "embed"

// FS holds the migrations.
//
//go:embed *.sql
var FS embed.FS
