package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// lockDir holds three files. A run holds run.lock while it lives. A change holds step.lock, and
// may outlive its run. "run" names the last run, so that a plan made before it is known to be stale.
const lockDir = "/run/kubectl-machines"

// Look runs a script that changes nothing, once any change that is under way has ended.
// It returns the name of the last run too, for Lock.
func (h *Host) Look(ctx context.Context, script Script, waiting func()) (output, lastRun string, err error) {
	script.OnReady = waiting
	script.Text = fmt.Sprintf(`cd %[1]s 2>/dev/null && [ -e step.lock ] && ! flock -sn step.lock true && { printf %[2]s; flock -s step.lock true; }
cd /
echo "run=$(cat %[1]s/run 2>/dev/null)"
%[3]s`, lockDir, shellescape.Quote(Ready), script.Text)
	output, err = h.Run(ctx, script)
	lastRun, output, _ = strings.Cut(strings.TrimPrefix(output, Ready), "\n")
	return output, strings.TrimPrefix(lastRun, "run="), err
}

// Lock is a run's hold on a host.
type Lock struct {
	host *Host
	run  string
}

// Lock takes the host until the Dialer is closed, unless another run has had it since lastRun.
// If our end falls silent, the host lets go by itself.
func (h *Host) Lock(ctx context.Context, lastRun string) (*Lock, error) {
	lock := &Lock{host: h, run: rand.Text()}
	beats, heart := io.Pipe()
	h.dialer.closers.Store(heart, nil)
	locked, failed := make(chan struct{}), make(chan error, 1)
	go func() {
		defer func() { _ = beats.Close() }()
		output, err := h.Run(context.WithoutCancel(ctx), Script{Name: "lock the host", Input: beats, OnReady: func() { close(locked) }, Text: fmt.Sprintf(`install -d -m 700 %[1]s; cd %[1]s
exec 9>run.lock
flock -w 25 9 || { echo 'another run holds its lock'; exit; }
[ "$(cat run 2>/dev/null)" = %[2]s ] || { echo 'another run has changed it since the plan was made'; exit; }
echo %[3]s >run
printf %[4]s
while [ -n "$(timeout 20 head -n 1)" ]; do :; done`, lockDir, shellescape.Quote(lastRun), lock.run, shellescape.Quote(Ready))})
		failed <- cmp.Or(err, plan.Failf("Locked", "%s", strings.TrimSpace(output)).Thenf("let that run finish, then %s", plan.RunAgain))
	}()
	go func() {
		for err := error(nil); err == nil; time.Sleep(4 * time.Second) {
			_, err = heart.Write([]byte(".\n"))
		}
	}()
	select {
	case <-locked:
		return lock, nil
	case err := <-failed:
		return nil, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Change runs a script that finishes even if we are killed: half an apt or kubeadm run is worse
// than a whole one. So it writes to no stream of ours until it has ended.
func (l *Lock) Change(ctx context.Context, script Script) error {
	script.Text = fmt.Sprintf(`change() {
%[3]s
}
trap '' HUP INT
exec 9>%[1]s/step.lock
flock 9
[ "$(cat %[1]s/run)" = %[2]s ] || { echo 'another run has taken over this host' >&2; exit 1; }
set +e
output=$(set -e; exec 2>&1 9>&-; cd /; change)
status=$?
printf '%%s\n' "$output" | tail -n 100 >&2
return $status`, lockDir, l.run, script.Text)
	_, err := l.host.Run(ctx, script)
	return err
}
