// Package measured runs the real server and its private Postgres as processes
// of their own, so that a benchmark can tell their cost from its own.
package measured

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server"
)

// These variables give the process that is to serve its folder and its admin token.
const dataVariable, tokenVariable = "MEASURED_SERVER_DATA", "MEASURED_SERVER_TOKEN"

// Server is a running server, on a folder that is removed afterwards.
type Server struct {
	URL, Token string
	DB         *pgxpool.Pool

	dir    string
	cmd    *exec.Cmd
	orders io.WriteCloser // a line starts a CPU profile; closing it stops the server
}

// Main runs a benchmark against a server on the loopback, and exits if it fails.
// The server is the same program run again with no flags, in which Main serves instead.
func Main(config server.Config, benchmark func(context.Context, *Server) error) {
	var err error
	if config.Data = os.Getenv(dataVariable); config.Data != "" {
		config.Listen, config.Auth.AdminToken = "127.0.0.1:0", os.Getenv(tokenVariable)
		err = serve(config)
	} else {
		err = run(benchmark)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}

func run(benchmark func(context.Context, *Server) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "rankwatch-bench-")
	if err != nil {
		return err
	}
	s := &Server{Token: rand.Text(), dir: dir}
	defer s.stop()
	if err := s.start(ctx); err != nil {
		return fmt.Errorf("start the server: %w", err)
	}
	return benchmark(ctx, s)
}

func serve(config server.Config) error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	go func() {
		defer stop()
		defer pprof.StopCPUProfile()
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			file, err := os.Create(lines.Text())
			if err == nil {
				err = pprof.StartCPUProfile(file)
			}
			if err != nil {
				log.Error("start a profile", "error", err)
			}
		}
	}()
	return server.Run(ctx, config, log, func(_ *server.Server, at server.Address) { fmt.Println(at.URL) })
}

func (s *Server) start(ctx context.Context) error {
	self, errSelf := os.Executable()
	s.cmd = exec.Command(self)
	s.cmd.Env, s.cmd.Stderr = append(os.Environ(), dataVariable+"="+s.dir, tokenVariable+"="+s.Token), os.Stderr
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C reaches only us, and we stop it
	stdout, errOut := s.cmd.StdoutPipe()
	orders, errIn := s.cmd.StdinPipe()
	if err := errors.Join(errSelf, errOut, errIn); err != nil {
		return err
	}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	s.orders = orders
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return errors.New("it ended before it was ready")
	}
	s.URL = strings.TrimSpace(url)
	s.DB, err = pgxpool.New(ctx, "postgres:///postgres?user=rankwatch&port=5432&pool_max_conns=2&host="+filepath.Join(s.dir, "postgres"))
	return err
}

// Profile makes the server write a profile of its CPU, from now until it stops.
func (s *Server) Profile(path string) error {
	_, err := fmt.Fprintln(s.orders, path)
	return err
}

// stop ends the server and Postgres, and deletes their data.
func (s *Server) stop() {
	if s.DB != nil {
		s.DB.Close()
	}
	if s.orders != nil {
		s.orders.Close()
		_ = s.cmd.Wait() // it has reported any failure itself
	}
	os.RemoveAll(s.dir)
}
