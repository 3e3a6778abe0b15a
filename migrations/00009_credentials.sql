-- +goose Up

ALTER TABLE tokens
    ADD COLUMN maker_id bigint REFERENCES tokens ON DELETE CASCADE, -- the token that made it
    DROP CONSTRAINT tokens_role_check,
    ADD CONSTRAINT tokens_role_check CHECK (role IN ('admin', 'viewer', 'scheduler', 'metrics', 'user'));
CREATE INDEX tokens_by_maker ON tokens (maker_id);

-- A link that has yet to be followed. It then becomes a session with the same columns.
CREATE TABLE sign_in_links (
    hash        bytea PRIMARY KEY, -- SHA-256 of the link's code
    role        text NOT NULL,
    owner       text NOT NULL,
    token_id    bigint REFERENCES tokens ON DELETE CASCADE,
    admin_mark  bytea,
    expires_at  timestamptz NOT NULL
);

-- The name that each of a provider's accounts first signed in with.
CREATE TABLE oidc_names (
    issuer   text NOT NULL,
    subject  text NOT NULL,
    name     text NOT NULL,
    PRIMARY KEY (issuer, subject),
    UNIQUE (issuer, name)
);

-- The certificate and key of servers that were given none. It is here so that all
-- of them have one fingerprint, and a backup keeps it.
CREATE TABLE own_certificate (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    pem       bytea NOT NULL
);
