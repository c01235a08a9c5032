package backup_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// controlPlane is a directory that stands for a host's root, with a real etcd on loopback. It runs the real scripts.
type controlPlane struct {
	*testing.T
	root    string
	address string
	etcd    *exec.Cmd
}

// The manifest has a mount of each kind, and its keys in both kubeadm's order and a person's.
const apiServerManifest = `spec:
  containers:
  - command:
    - kube-apiserver
    - --encryption-provider-config=/keys/config.yaml
    image: registry.example.com:5000/kube-apiserver:v1.34.3
    livenessProbe:
      httpGet:
        path: /livez
    name: kube-apiserver
    volumeMounts:
    - mountPath: /etc/ssl/certs
      name: ca-certs
      readOnly: true
    - mountPath: /keys
      name: encryption
    - name: audit-log # It is written to.
      mountPath: /log
    - readOnly: true
      name: "policy"
      mountPath: /policy
    - {name: authn, mountPath: /authn.yaml, readOnly: true}
  volumes:
  - hostPath:
      path: ROOT/etc/ssl/certs
      type: DirectoryOrCreate
    name: ca-certs
  - hostPath:
      path: ROOT/etc/kubernetes/encryption
    name: encryption
  - name: audit-log
    hostPath:
      path: ROOT/var/log/audit
  - name: policy
    hostPath:
      path: 'ROOT/srv/my policy/'
  - {name: authn, hostPath: {path: ROOT/srv/authn.yaml, type: File}}
status: {}
`

const schedulerManifest = `spec:
  containers:
  - volumeMounts:
    - {mountPath: /etc/kubernetes/scheduler.conf, name: kubeconfig, readOnly: true}
  volumes:
  - {hostPath: {path: ROOT/etc/kubernetes/scheduler.conf}, name: kubeconfig}
`

const oddName = `/srv/my policy/a "quoted" \ näme $(x).yaml`

func newControlPlane(t *testing.T, etcdFlags ...string) *controlPlane {
	if runtime.GOOS != "linux" {
		t.Skip("the scripts are for Linux")
	}
	etcd := testenv.Etcd(t)
	needs(t, "openssl", "curl")
	c := &controlPlane{T: t, root: t.TempDir(), address: freeAddress(t)}
	for path, content := range map[string]string{
		"/etc/kubernetes/manifests/etcd.yaml":                    "    - --name=cp1\n",
		"/etc/kubernetes/manifests/kube-apiserver.yaml":          apiServerManifest,
		"/etc/kubernetes/manifests/kube-controller-manager.yaml": "spec: {}\n",
		"/etc/kubernetes/manifests/kube-scheduler.yaml":          schedulerManifest,
		"/etc/kubernetes/admin.conf":                             "    server: https://api.example.com:6443\n",
		"/etc/kubernetes/scheduler.conf":                         "names this host",
		"/etc/kubernetes/encryption/config.yaml":                 "the encryption key",
		"/etc/ssl/certs/system.pem":                              "the system's",
		"/var/log/audit/audit.log":                               "a log",
		"/var/lib/etcd/member":                                   "",
		"/srv/authn.yaml":                                        "authentication",
		oddName:                                                  "a policy",
	} {
		c.write(path, strings.ReplaceAll(content, "ROOT", c.root))
	}
	c.sh(`mkdir -p $kube/pki/etcd; cd $kube/pki
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca -addext subjectAltName=IP:127.0.0.1 -keyout ca.key -out ca.crt
cp ca.crt etcd/ca.crt; cp ca.crt etcd/healthcheck-client.crt; cp ca.key etcd/healthcheck-client.key`)
	// Only /mnt is a mount of its own.
	c.stub("findmnt", `case $* in */mnt/*) echo nfs4 /mnt ;; *) echo ext4 / ;; esac`)
	c.stub("systemctl", `case $1 in is-*) [ ! -e `+c.root+`/stopped ] ;; esac`)

	pki, peer := c.root+"/etc/kubernetes/pki/", "http://"+freeAddress(t)
	c.etcd = exec.CommandContext(t.Context(), etcd, append([]string{
		"--data-dir=" + c.root + "/data", "--cert-file=" + pki + "ca.crt", "--key-file=" + pki + "ca.key", "--trusted-ca-file=" + pki + "ca.crt",
		"--listen-client-urls=https://" + c.address, "--advertise-client-urls=https://" + c.address,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
	}, etcdFlags...)...)
	testenv.Must(t, c.etcd.Start())
	t.Cleanup(func() { _ = c.etcd.Wait() })
	testenv.Must(t, wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		return c.put("/registry/minions/cp1", "a Node") == nil, nil
	}))
	testenv.Must(t, c.put("/registry/minions/web-1", "another"))
	return c
}

// needs skips the test unless this computer has the programs.
func needs(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s", program)
		}
	}
}

func freeAddress(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	testenv.Must(t, listener.Close())
	return listener.Addr().String()
}

func (c *controlPlane) write(path, content string) {
	testenv.Must(c, os.MkdirAll(filepath.Dir(c.root+path), 0o700))
	testenv.Must(c, os.WriteFile(c.root+path, []byte(content), 0o600))
}

// stub puts shell code in front of a program. That is still there as $real.
func (c *controlPlane) stub(name, code string) {
	path, _ := exec.LookPath(name)
	c.write("/bin/"+name, "#!/bin/sh\nreal="+path+"\n"+code+"\n")
	testenv.Must(c, os.Chmod(c.root+"/bin/"+name, 0o700))
}

func (c *controlPlane) Stream(ctx context.Context, s remote.Script, stdout io.Writer) error {
	text := strings.NewReplacer(
		"=/etc/kubernetes", "="+c.root+"/etc/kubernetes",
		"/var/lib/", c.root+"/var/lib/",
		"/etc/systemd/", c.root+"/etc/systemd/",
		"localhost:2379", c.address,
	).Replace(s.Text)
	var stderr strings.Builder
	shell := exec.CommandContext(ctx, "sh", "-eu", testenv.WriteFile(c, "script", text))
	shell.Env = []string{"LC_ALL=C", "PATH=" + c.root + "/bin:" + os.Getenv("PATH")}
	shell.Stdin, shell.Stdout, shell.Stderr = s.Input, stdout, &stderr
	if err := shell.Run(); err != nil {
		return fmt.Errorf("%s: %w: %s", s.Name, err, stderr.String())
	}
	return nil
}

func (c *controlPlane) Run(ctx context.Context, s remote.Script) (string, error) {
	var stdout strings.Builder
	err := c.Stream(ctx, s, &stdout)
	return stdout.String(), err
}

func (c *controlPlane) try(code string) (string, error) {
	return c.Run(c.Context(), script.New("the test's script", code, nil, etcd.Library))
}

func (c *controlPlane) sh(code string) string {
	c.Helper()
	output, err := c.try(code)
	testenv.Must(c, err)
	return strings.TrimSpace(output)
}

func (c *controlPlane) put(key, value string) error {
	_, err := c.try(fmt.Sprintf(`printf '{"key": "%%s", "value": "%%s"}' "$(printf %%s %q | base64 -w0)" "$(printf %%s %q | base64 -w0)" >%s/body
etcd_call kv/put @%[3]s/body`, key, value, c.root))
	return err
}
