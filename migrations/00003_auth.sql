-- +goose Up

-- The key that signs job tokens. It is here so that every server accepts them.
CREATE TABLE signing_key (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    key       bytea NOT NULL
);

CREATE TABLE tokens (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    hash          bytea NOT NULL UNIQUE, -- SHA-256; the token itself is never stored
    name          text NOT NULL,
    role          text NOT NULL CHECK (role IN ('admin', 'viewer', 'scheduler', 'user')),
    owner         text NOT NULL CHECK (role <> 'user' OR owner <> ''),
    created_by    text NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now(),
    expires_at    timestamptz,
    last_used_at  timestamptz
);

-- A signed-in browser. It ends with the token that it signed in with.
CREATE TABLE sessions (
    hash        bytea PRIMARY KEY, -- SHA-256 of the cookie
    role        text NOT NULL,
    owner       text NOT NULL,
    token_id    bigint REFERENCES tokens ON DELETE CASCADE,
    admin_mark  bytea, -- set when it signed in with a server's admin token, which has no row
    expires_at  timestamptz NOT NULL
);
CREATE INDEX sessions_by_token ON sessions (token_id);
