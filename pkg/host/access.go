package host

import (
	"context"
	_ "embed" // For the shell library.
	"net/netip"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed scripts/access.sh
var accessLibrary string

// KeyComment ends the lines of root's authorized_keys that we keep in step. We remove no others.
const KeyComment = "kubectl-machines"

// AuthorizedLines returns our lines for the keys.
func AuthorizedLines(keys []string) (lines []string) {
	for _, key := range keys {
		lines = append(lines, key+" "+KeyComment)
	}
	return lines
}

// Authorize returns the script that makes these keys our part of root's authorized_keys.
func Authorize(keys []string) remote.Script {
	vars := script.Vars{"lines": strings.Join(AuthorizedLines(keys), "\n"), "comment": KeyComment}
	return script.New("set the administrators' keys", "authorize", vars, accessLibrary)
}

// MakeHostKey waits until a new server has booted and has its private address, and has it make a host key. It does not use that key yet.
// A second call returns the same key.
func MakeHostKey(ctx context.Context, conn remote.Conn, private netip.Addr) (ssh.PublicKey, error) {
	text, err := conn.Run(ctx, script.New("make a host key", "make_host_key", script.Vars{"address": private.String()}, accessLibrary))
	if err != nil {
		return nil, err
	}
	output := script.Parse(text)
	if output.Text("address") == "" {
		return nil, plan.Failf(reason.NoAddress, "its private address %s is on none of its interfaces, though Hetzner has attached it", private).
			Thenf("reboot the server, then %s", plan.RunAgain)
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey(output.File("key"))
	if err != nil {
		return nil, plan.Failf(reason.CommandFailed, "make a host key: %w", err).Thenf(plan.RunAgain)
	}
	return key, nil
}

// UseHostKey has sshd show the key of MakeHostKey from now on.
func UseHostKey(ctx context.Context, conn remote.Conn) error {
	_, err := conn.Run(ctx, script.New("use the new host key", "use_host_key", nil, accessLibrary))
	return err
}
