package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// lockDir holds three files. A run holds run.lock while it lives. A change holds step.lock, and
// may outlive its run. "run" names the last run, so that a plan made before it is known to be stale.
const lockDir = "/run/kubectl-machines"

const lookScript = `cd %[1]s 2>/dev/null && [ -e step.lock ] && ! flock -sn step.lock true &&
  { printf %[2]s; flock -s step.lock true; }
cd /
echo "run=$(cat %[1]s/run 2>/dev/null)"
%[3]s`

// Look runs a script that changes nothing, once any change that is under way has ended. It calls
// waiting, which may be nil, if there is such a change. It returns the name of the last run too, for Acquire.
func Look(ctx context.Context, conn Conn, script Script, waiting func()) (output, lastRun string, err error) {
	script.OnReady = waiting
	script.Text = fmt.Sprintf(lookScript, lockDir, shellescape.Quote(Ready), script.Text)
	output, err = conn.Run(ctx, script)
	firstLine, output, _ := strings.Cut(strings.TrimPrefix(output, Ready), "\n")
	return output, strings.TrimPrefix(firstLine, "run="), err
}

// Lock is a run's hold on a host.
type Lock struct {
	conn Conn
	run  string
	// heart feeds the script that holds the lock, and ended is closed once that script is gone.
	heart    *io.PipeWriter
	ended    chan struct{}
	abandon  context.CancelFunc
	released atomic.Bool
}

// holdScript holds run.lock for as long as lines arrive on its input.
const holdScript = `install -d -m 700 %[1]s; cd %[1]s
exec 9>run.lock
flock -w 25 9 || { echo 'another run holds its lock'; exit; }
[ "$(cat run 2>/dev/null)" = %[2]s ] || { echo 'another run has changed it since the plan was made'; exit; }
echo %[3]s >run
printf %[4]s
while [ -n "$(timeout 20 head -n 1)" ]; do :; done`

// Acquire takes the host until Release or until the Dialer is closed, unless another run has had it
// since lastRun. If our end falls silent, the host lets go by itself.
func Acquire(ctx context.Context, conn Conn, lastRun string) (*Lock, error) {
	held, abandon := context.WithCancel(context.WithoutCancel(ctx))
	beats, heart := io.Pipe()
	lock := &Lock{conn: conn, run: rand.Text(), heart: heart, ended: make(chan struct{}), abandon: abandon}
	locked := make(chan struct{})
	script := Script{
		Name:    "lock the host",
		Text:    fmt.Sprintf(holdScript, lockDir, shellescape.Quote(lastRun), lock.run, shellescape.Quote(Ready)),
		Input:   beats,
		OnReady: func() { close(locked) },
	}
	var refusal string
	var err error
	go func() {
		refusal, err = conn.Run(held, script)
		abandon()
		_ = heart.Close()
		close(lock.ended)
	}()
	go lock.beat(held)
	select {
	case <-locked:
		return lock, nil
	case <-lock.ended:
		taken := plan.Failf(reason.Locked, "%s", strings.TrimSpace(refusal))
		return nil, cmp.Or(err, taken.Thenf("let that run finish, then %s", plan.RunAgain))
	case <-ctx.Done():
		abandon()
		return nil, ctx.Err()
	}
}

// beat tells the host that this run is alive, until the context ends.
func (l *Lock) beat(ctx context.Context) {
	for sleep(ctx, 4*time.Second) {
		_, _ = l.heart.Write([]byte(".\n"))
	}
}

// Release lets go of the host. It may be called more than once, and after the host has gone down.
// To change the host again, as after a reboot, Look at it and Acquire a new lock.
func (l *Lock) Release() {
	l.released.Store(true)
	_ = l.heart.Close()
	select {
	case <-l.ended:
	case <-time.After(2 * time.Second):
		l.abandon()
	}
}

const changeScript = `change() {
%[3]s
}
trap '' HUP INT
[ -d %[1]s ] || { echo 'the host has restarted since this run locked it' >&2; exit 1; }
exec 9>%[1]s/step.lock
flock 9
[ "$(cat %[1]s/run)" = %[2]s ] || { echo 'another run has taken over this host' >&2; exit 1; }
set +e
output=$(set -e; exec 2>&1 9>&-; cd /; change)
status=$?
printf '%%s\n' "$output" | tail -n 100 >&2
return $status`

// Change runs a script that finishes even if we are killed: half an apt or kubeadm run is worse
// than a whole one. So it writes to no stream of ours until it has ended.
func (l *Lock) Change(ctx context.Context, script Script) error {
	if l.released.Load() {
		return plan.Failf(reason.Locked, "%s: this run has released the host", script.Name).Thenf(plan.RunAgain)
	}
	script.Text = fmt.Sprintf(changeScript, lockDir, l.run, script.Text)
	_, err := l.conn.Run(ctx, script)
	return err
}
