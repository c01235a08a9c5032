package sshd

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// Server is a port on loopback that serves SSH, and that can go down and come up again.
type Server struct {
	// Address is 127.0.0.1:PORT.
	Address string
	// HostKey is the path of its private Ed25519 key.
	HostKey string

	t           testing.TB
	dir         string
	serve       func(*net.TCPConn)
	connections atomic.Int32
	stop        context.CancelFunc
	running     sync.WaitGroup
}

func newServer(t testing.TB) *Server {
	s := &Server{Address: "127.0.0.1:0", HostKey: NewKey(t, "ed25519", ""), t: t, dir: t.TempDir()}
	s.Install("sudo", `shift; exec "$@"`) // Scripts run as the test's user, whoever that is.
	return s
}

// Up starts listening, on the same port as before.
func (s *Server) Up() {
	ctx, stop := context.WithCancel(s.t.Context())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Address)
	testenv.Must(s.t, err)
	s.Address = listener.Addr().String()
	s.stop = stop
	s.t.Cleanup(s.Down)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	s.running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.connections.Add(1)
			s.running.Go(func() { s.serveUntilDown(ctx, conn.(*net.TCPConn)) })
		}
	})
}

func (s *Server) serveUntilDown(ctx context.Context, conn *net.TCPConn) {
	// Close alone would leave the socket open in a process that has inherited it.
	hangUp := func() {
		_ = conn.CloseRead()
		_ = conn.CloseWrite()
		_ = conn.Close()
	}
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	s.serve(conn)
}

// Down closes the port and ends all connections.
func (s *Server) Down() {
	s.stop()
	s.running.Wait()
}

// Port is that of the address.
func (s *Server) Port() string {
	_, port, _ := net.SplitHostPort(s.Address)
	return port
}

// Name is the server's name in known_hosts.
func (s *Server) Name() string { return fmt.Sprintf("[127.0.0.1]:%s", s.Port()) }

// Known returns the server's line of known_hosts.
func (s *Server) Known() string { return s.Name() + " " + PublicKey(s.t, s.HostKey) + "\n" }

// Log returns what the server has logged.
func (s *Server) Log() string { return testenv.ReadFile(s.t, s.path("log")) }

// Connections counts all connections, whether or not they were let in.
func (s *Server) Connections() int { return int(s.connections.Load()) }

// Logins counts the connections that were let in.
func (s *Server) Logins() int { return strings.Count("\n"+s.Log(), "\nAccepted ") }

// Install puts a shell script on the PATH of the server's sessions.
func (s *Server) Install(name, script string) {
	WriteScript(s.t, s.path(name), script)
}

// environment keeps sessions away from the login files of the user who runs the test.
func (s *Server) environment() []string {
	return []string{"PATH=" + s.dir + ":/usr/bin:/bin", "HOME=" + s.dir}
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) write(name, content string) {
	testenv.Must(s.t, os.WriteFile(s.path(name), []byte(content), 0o600))
}
