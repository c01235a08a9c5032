package cluster_test

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

const columns = 80

// console is the built plugin in a pseudo-terminal of its own.
type console struct {
	*testenv.Env
	command  *exec.Cmd
	keyboard *os.File
	output   testenv.Buffer
	closed   chan struct{}
}

// applyInTerminal applies a cluster of two simulated hosts, on which every change hangs.
func applyInTerminal(t *testing.T, variable string, flags ...string) *console {
	t.Cleanup(suite.Stop)
	hangs := sshd.Facts{"changes": "hang"}
	hosts := controlPlane(sshd.Simulate(t, 1, hangs).Address) + ", name: cp1}, {" + worker(sshd.Simulate(t, 2, hangs).Address) + ", name: w1"
	c := &console{Env: suite.Offline(t), closed: make(chan struct{})}
	c.command = c.Command(append([]string{"cluster", "apply", "-f", "c.yaml", "--ssh-accept-new"}, flags...)...)
	c.command.Env = append(c.command.Env, "TERM=xterm", variable)
	testenv.Must(t, os.WriteFile(c.command.Dir+"/c.yaml", []byte("{name: prod, kubernetesVersion: v1.34.3, network: {cni: none}, hosts: [{"+hosts+"}]}"), 0o600))
	var err error
	c.keyboard, err = pty.StartWithSize(c.command, &pty.Winsize{Rows: 24, Cols: columns})
	testenv.Must(t, err)
	go func() {
		_, _ = io.Copy(&c.output, c.keyboard) // It ends with an error, once the program has.
		close(c.closed)
	}()
	t.Cleanup(func() { _ = c.keyboard.Close() })
	return c
}

var (
	// invisible is a colour, or the cursor's own line once that is erased. erasure is the line above the cursor.
	invisible = regexp.MustCompile(`\x1b\[\d+m|[^\n]*\r\x1b\[K`)
	erasure   = regexp.MustCompile(`[^\n]*\n\x1b\[A\x1b\[K`)
)

// screen returns the text that the user can see by now, or scroll back to.
func (c *console) screen() string {
	text := strings.ReplaceAll(invisible.ReplaceAllString(c.output.String(), ""), "\r\n", "\n")
	for erasure.MatchString(text) {
		text = erasure.ReplaceAllString(text, "")
	}
	return text
}

// onceItShows types the keys as soon as the screen matches.
func (c *console) onceItShows(pattern, keys string) {
	c.T.Helper()
	c.Eventually("the screen shows "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(c.screen()) })
	_, err := c.keyboard.WriteString(keys)
	testenv.Must(c.T, err)
}

// ends returns the last screen.
func (c *console) ends(status int) string {
	c.T.Helper()
	<-c.closed
	_ = c.command.Wait() // The status tells.
	testenv.Equal(c.T, "the exit status after\n"+c.screen(), c.command.ProcessState.ExitCode(), status)
	return c.screen()
}

func TestProgressAndCtrlCInATerminal(t *testing.T) {
	c := applyInTerminal(t, "LANG=C")
	c.onceItShows(`Apply this plan to cluster "prod"\? \[y/N\] `, "y\n")
	c.onceItShows(`Initialize: 0/1\n  cp1  initialize  [1-9]\d*s`, "\x03")
	screen := c.ends(1)
	testenv.Contains(t, screen, `Initialize: 0/1
2 skipped, 1 failed.
Stopped halfway: Host cp1.
Interrupted, and nothing is lost. To finish, run: kubectl machines cluster apply -f c.yaml --ssh-accept-new
`)
	testenv.Lacks(t, screen, "not started", "Join workers: ")
}

func TestCtrlCAtTheQuestionChangesNothing(t *testing.T) {
	c := applyInTerminal(t, "LANG=C")
	c.onceItShows(`\[y/N\] `, "\x03")
	testenv.Contains(t, c.ends(1), "cancelled; nothing was changed")
}

func TestADryRunShowsItsPlanOnceWithinTheWindow(t *testing.T) {
	for variable, coloured := range map[string]bool{"LANG=C": true, "NO_COLOR=1": false} {
		c := applyInTerminal(t, variable, "--dry-run=client")
		before, plan, _ := strings.Cut(c.ends(0), "Plan for")
		testenv.Contains(t, before, "This is a dry run, so the host key of", "is not recorded")
		testenv.Equal(t, "how often the screen has the init", strings.Count(plan, "Host cp1"), 1)
		for line := range strings.SplitSeq(plan, "\n") {
			testenv.Equal(t, "it fits: "+line, len(line) <= columns, true)
		}
		testenv.Equal(t, "colour with "+variable, strings.Contains(c.output.String(), "\x1b[32m  initialize"), coloured)
		testenv.Equal(t, "any escape code with "+variable, strings.Contains(c.output.String(), "\x1b"), coloured)
	}
}
