package bundle

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

var (
	// sandboxID differs with each try, while the cause stays the same.
	sandboxID = regexp.MustCompile(` ?\\?"[0-9a-f]{64}\\?"`)
	// fatalLine is how a Go program starts its last words, before any stack trace.
	fatalLine = regexp.MustCompile(`^(panic: |fatal error: |Error: |F\d{4} )`)
	// Programs print these in their errors: the login of a URL, and a Hetzner token.
	urlLogin   = regexp.MustCompile(`://\S+@`)
	cloudToken = regexp.MustCompile(`\b[0-9A-Za-z]{64}\b`)
)

// explained adds what a pod's status does not tell: a crash's last log line, or why the pod does
// not start. A read that fails leaves the trouble as it is.
func (t trouble) explained(ctx context.Context, client *kube.Client) trouble {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	switch {
	case t.kind == crashed && t.detail == "":
		previous := t.container.State.Terminated == nil
		log, _ := client.LogTail(ctx, t.pod, t.container.Name, previous)
		t.detail = lastWords(log)
	case t.kind == starting:
		if event := lastWarning(ctx, client, t.pod); event != nil {
			t.cause = event.Reason + ": " + oneLine(sandboxID.ReplaceAllString(event.Message, ""))
		}
	}
	return t
}

// lastWarning returns the latest warning about a pod that has a Node, or nil.
func lastWarning(ctx context.Context, client *kube.Client, pod *corev1.Pod) *corev1.Event {
	warnings := fields.Set{"type": corev1.EventTypeWarning, "involvedObject.uid": string(pod.UID)}
	events, _ := client.Events().Where(warnings.AsSelector()).List(ctx, pod.Namespace, "")
	events = slices.DeleteFunc(events, func(event *corev1.Event) bool { return event.Reason == "FailedScheduling" })
	if len(events) == 0 {
		return nil
	}
	return slices.MaxFunc(events, func(a, b *corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
}

// lastWords returns the line of a program's output that most likely says why it ended.
func lastWords(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	line := lines[len(lines)-1]
	if i := slices.IndexFunc(lines, fatalLine.MatchString); i >= 0 {
		line = lines[i]
	}
	return cloudToken.ReplaceAllString(line, "***")
}

// oneLine makes a message fit for a progress line: short, and with no login in it.
func oneLine(message string) string {
	const longest = 500
	words := strings.Fields(urlLogin.ReplaceAllString(message, "://***@"))
	line := []rune(strings.Join(words, " "))
	if len(line) > longest {
		return string(line[:longest]) + "..."
	}
	return string(line)
}
