package stubhost

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// Etcd is a real member on loopback.
type Etcd struct {
	host Host
	URL  string
}

// StartEtcd gives the host an etcd of one member, called cp1, and a real curl that leads there.
func (h Host) StartEtcd(flags ...string) Etcd {
	program := testenv.Etcd(h)
	curl, err := exec.LookPath("curl")
	if err != nil {
		h.Skip("needs curl")
	}
	e, peer := Etcd{h, h.freeURL()}, h.freeURL()
	flags = append(flags, "--name=cp1", "--data-dir="+h.Root+"/var/lib/etcd", "--listen-client-urls="+e.URL, "--advertise-client-urls="+e.URL,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=cp1="+peer)
	server := exec.CommandContext(h.Context(), program, flags...)
	testenv.Must(h, server.Start())
	h.Cleanup(func() { _ = server.Wait() }) // It has been killed.

	for _, file := range []string{"ca.crt", "healthcheck-client.crt", "healthcheck-client.key"} {
		h.Write("/etc/kubernetes/pki/etcd/"+file, "")
	}
	h.Stub("curl", `for word; do
	shift
	case $word in https://localhost:2379/*) word=`+e.URL+`/${word#*:2379/} ;; esac
	set -- "$@" "$word"
done
exec `+curl+` "$@"`)
	ctx, cancel := context.WithTimeout(h.Context(), 2*time.Minute)
	defer cancel()
	testenv.Must(h, kube.Await(ctx, func(context.Context) (bool, error) {
		return strings.Contains(e.Call("kv/range", `{"key": "AA=="}`), "header"), nil
	}))
	return e
}

func (h Host) freeURL() string {
	listener, err := new(net.ListenConfig).Listen(h.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(h, err)
	testenv.Must(h, listener.Close())
	return "http://" + listener.Addr().String()
}

// Call returns etcd's answer to a request, or the error as text.
func (e Etcd) Call(path, format string, args ...any) string {
	request, err := http.NewRequestWithContext(e.host.Context(), http.MethodPost, e.URL+"/v3/"+path, strings.NewReader(fmt.Sprintf(format, args...)))
	testenv.Must(e.host, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	testenv.Must(e.host, err)
	return string(answer)
}
