// Package servers tests several real servers on one Postgres, under simulated jobs.
package servers
