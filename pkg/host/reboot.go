package host

import (
	"context"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// Debian's packages leave a file. dnf's tool ends with 1, which it also does for an error, so its words have to tell.
const asksForReboot = `if [ -e /run/reboot-required ]; then
	say required yes
elif has needs-restarting; then
	! needs-restarting -r | grep -q '^Reboot is required' || say required yes
elif has dnf; then
	fail 'it cannot tell without needs-restarting, from the package dnf-utils'
fi`

// AsksForReboot reports whether an update of its packages waits for a reboot.
func (h Handle) AsksForReboot(ctx context.Context) (bool, error) {
	text, err := h.Run(ctx, script.New("ask whether it needs a reboot", asksForReboot, nil))
	return script.Parse(text).Text("required") != "", err
}

// Reboot begins one, and lets go of the host. The connection may end before the answer, so only the boot ID tells the outcome.
func (h Handle) Reboot(ctx context.Context) error {
	err := h.RunLocked(ctx, script.New("reboot", "systemctl --no-block reboot", nil))
	h.unlock()
	if err != nil && plan.ReasonOf(err) == reason.ConnectionLost {
		return nil
	}
	return err
}

// BootID returns what tells this start of the host from every other.
func (h Handle) BootID(ctx context.Context) (string, error) {
	text, err := h.Run(ctx, script.New("read the boot ID", "cat /proc/sys/kernel/random/boot_id", nil))
	return strings.TrimSpace(text), err
}
