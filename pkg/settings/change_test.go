package settings_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/settings"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

const (
	manifestPath = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	manifest     = "{spec: {containers: [{name: kube-apiserver, image: kube-apiserver, command: [kube-apiserver]}]}}"
)

// crashLoop is a ctr that runs the old pod, unless the manifest has the bad flag. Then the new pod has three containers from the second look on.
const crashLoop = `
is_bad() { grep -q -- --bad ` + manifestPath + `; }
case "$3 $4" in
'images list') echo kube-apiserver ;;
'containers info') echo "\"io.kubernetes.pod.uid\": \"${5%-*}\"" ;;
'tasks list') is_bad || echo old-1 1 RUNNING ;;
'containers list')
	is_bad || { echo old-1; exit; }
	[ ! -e /run/looked ] || printf 'new-%s\n' 1 2 3
	touch /run/looked ;;
esac`

func TestARollbackQuotesARunThatHasComeToItsFault(t *testing.T) {
	const (
		started = "2026-01-01T00:00:00Z stderr F starting\n"
		crashed = started + "2026-01-01T00:00:01Z stderr F unknown flag\n"
	)
	for moment, logs := range map[string][]string{
		"the latest run has no log yet":               {crashed, crashed},
		"it has said nothing":                         {crashed, crashed, ""},
		"it has not come to the fault":                {crashed, started},
		"it has ended, and the earlier logs are gone": {crashed},
	} {
		t.Run(moment, func(t *testing.T) {
			t.Parallel()
			h := stubhost.New(t)
			h.Link("ls")
			h.Stub("ctr", crashLoop)
			h.Stub("systemctl", `[ "$1" != restart ] || cp `+manifestPath+` /run/at-restart-of-$2`)
			h.Write(manifestPath, manifest)
			writeLog(h, "old", 0, "2026-01-01T00:00:00Z stderr F shutting down\n")
			for run, text := range logs {
				writeLog(h, "new", run+1, text)
			}
			err := badFlag(t).Run(t.Context(), h.Handle())
			testenv.Contains(t, fmt.Sprint(err), "starting\nunknown flag\nkube-apiserver does not come back\nkube-apiserver has its old settings again")
			testenv.Equal(t, "the manifest", h.Read(manifestPath), manifest)
			testenv.Equal(t, "the manifest when the kubelet restarts", h.Read("/run/at-restart-of-kubelet"), manifest)
		})
	}
}

func badFlag(t *testing.T) settings.Change {
	wanted, err := read(t, "apiServer: {args: {bad: value}}", "")
	testenv.Must(t, err)
	var facts host.Facts
	facts.ControlPlane.Manifests = map[string]string{"kube-apiserver": manifest}
	changes, err := settings.Host{ControlPlane: wanted.ControlPlane}.Changes(facts)
	testenv.Must(t, err)
	return changes[0]
}

// writeLog writes the log of a pod's container where the kubelet does. A later run's is newer.
func writeLog(h stubhost.Host, pod string, run int, text string) {
	path := fmt.Sprintf("/var/log/pods/kube-system_kube-apiserver-a_%s/kube-apiserver/%d.log", pod, run)
	h.Write(path, text)
	written := time.Unix(int64(run), 0)
	testenv.Must(h, os.Chtimes(h.Root+path, written, written))
}
