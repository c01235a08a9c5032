package sshd

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// StartGateway starts a server that runs commands for whoever the config lets in. It is for logins
// that OpenSSH gives only to the system's accounts: passwords, one-time codes and other users' names.
func StartGateway(t testing.TB, config ssh.ServerConfig) *Server {
	t.Helper()
	s := newServer(t)
	key, err := ssh.ParsePrivateKey([]byte(testenv.ReadFile(t, s.HostKey)))
	testenv.Must(t, err)
	config.AddHostKey(key)
	log, err := os.Create(s.path("log"))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = log.Close() })
	s.serve = func(conn *net.TCPConn) {
		login, channels, requests, err := ssh.NewServerConn(conn, &config)
		if err != nil {
			return
		}
		_, _ = fmt.Fprintln(log, "Accepted", login.User())
		go ssh.DiscardRequests(requests)
		for channel := range channels {
			s.running.Go(func() { s.runSession(channel) })
		}
	}
	s.Up()
	return s
}

func (s *Server) runSession(offered ssh.NewChannel) {
	channel, requests, err := offered.Accept()
	if err != nil {
		return
	}
	defer func() { _ = channel.Close() }()
	for request := range requests {
		var payload struct{ Command string }
		isCommand := request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		_ = request.Reply(isCommand, nil)
		if isCommand {
			status := s.runCommand(payload.Command, channel)
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
			return
		}
	}
}

func (s *Server) runCommand(command string, channel ssh.Channel) (status int) {
	shell := exec.CommandContext(s.t.Context(), "sh", "-c", command)
	shell.Env = s.environment()
	shell.Stdout = channel
	shell.Stderr = channel.Stderr()
	stdin, err := shell.StdinPipe()
	if err != nil {
		return 1
	}
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	_ = shell.Run()
	return shell.ProcessState.ExitCode()
}
