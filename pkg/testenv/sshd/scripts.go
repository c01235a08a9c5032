package sshd

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"

	"golang.org/x/crypto/ssh"
)

// Pretender answers the plugin's scripts and tunnels, and runs nothing.
type Pretender interface {
	// Answer prints what the script would, and returns its exit status. input is what follows the script.
	Answer(script string, input io.Reader, output io.Writer) (status byte)
	// Tunnel connects to an address for the client, or returns why sshd would not.
	Tunnel(address string) (net.Conn, ssh.RejectionReason)
}

// Pretend serves one connection until it ends. It calls loggedIn if the client gets that far.
func Pretend(conn net.Conn, config *ssh.ServerConfig, host Pretender, loggedIn func()) {
	defer func() { _ = conn.Close() }()
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	loggedIn()
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		if offered.ChannelType() == "session" {
			go pretendSession(offered, host)
		} else {
			go pretendTunnel(offered, host)
		}
	}
}

func pretendSession(offered ssh.NewChannel, host Pretender) {
	channel, requests, err := offered.Accept()
	if err != nil {
		return
	}
	defer func() { _ = channel.Close() }()
	command, asked := <-requests
	if !asked {
		return
	}
	_ = command.Reply(true, nil)
	input := bufio.NewReader(channel)
	script, whole := readScript(input)
	if !whole {
		return
	}
	var marker string
	_, _ = fmt.Sscanf(script, "{\nmarker=%s", &marker)
	_, _ = fmt.Fprintln(channel, marker)
	status := host.Answer(script, input, channel)
	_, _ = fmt.Fprintln(channel, marker)
	_, _ = channel.SendRequest("exit-status", false, []byte{0, 0, 0, status})
}

// readScript reads up to the end of the plugin's envelope.
func readScript(input *bufio.Reader) (script string, whole bool) {
	var text strings.Builder
	for !strings.HasSuffix(text.String(), "\nexit $status\n}\n") {
		line, err := input.ReadString('\n')
		if err != nil {
			return "", false
		}
		text.WriteString(line)
	}
	return text.String(), true
}

func pretendTunnel(offered ssh.NewChannel, host Pretender) {
	var wanted struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	_ = ssh.Unmarshal(offered.ExtraData(), &wanted) // A broken one leads nowhere.
	far, refusal := host.Tunnel(net.JoinHostPort(wanted.Host, fmt.Sprint(wanted.Port)))
	if far == nil {
		_ = offered.Reject(refusal, "Connection refused")
		return
	}
	defer func() { _ = far.Close() }()
	near, requests, err := offered.Accept()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go func() {
		_, _ = io.Copy(near, far)
		_ = near.Close()
	}()
	_, _ = io.Copy(far, near)
}

// Print writes the facts as the plugin's scripts do.
func (f Facts) Print(output io.Writer) {
	var text strings.Builder
	for key, values := range f {
		for value := range strings.Lines(values) {
			fmt.Fprintf(&text, "%s=%s\n", key, strings.TrimSpace(value))
		}
	}
	_, _ = io.WriteString(output, text.String())
}

// Calls reports whether a script calls that function of the plugin's libraries.
func Calls(script, function string) bool { return strings.Contains(script, "\n"+function+"\n") }
