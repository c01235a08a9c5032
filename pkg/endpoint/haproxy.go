package endpoint

import (
	"context"
	_ "embed" // For the shell library.
	"fmt"
	"net"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed haproxy.sh
var haproxyLibrary string

// HAProxy is a host of the user's, in whose HAProxy we keep one marked block.
type HAProxy struct {
	Cluster kubeadm.Cluster
	// Target names the host in a plan.
	Target plan.Target
	Host   host.Handle
	Block  Block
	// Problem is why the host cannot be changed.
	Problem error
}

// Err returns the host's problem.
func (h HAProxy) Err() error {
	if h.Problem == nil {
		return nil
	}
	return plan.Failf(reason.BalancerUnknown, "the load balancer %s cannot be told: %v", h.Target.Name, h.Problem).
		Thenf("fix that, then %s", plan.RunAgain)
}

// Backends returns the servers of our block.
func (h HAProxy) Backends() (Backends, bool) { return h.Block.Backends, h.Problem == nil }

// PlanAdd returns the task that adds the backends to our block, unless the running HAProxy has them all.
func (h HAProxy) PlanAdd(backends Backends, needs ...*plan.Task) *plan.Task {
	var missing []string
	for _, backend := range backends {
		there, _ := h.Block.Backends.Named(backend.Name)
		if there.IP != backend.IP || there.Health == "" || there.IsPaused() {
			missing = append(missing, backend.Name)
		}
	}
	if h.Problem != nil || len(missing) == 0 {
		return nil
	}
	detail := "have HAProxy serve " + strings.Join(missing, ", ")
	return h.task(plan.Update, detail, EditBlock(h.Cluster, backends), needs)
}

// IsPaused reports whether HAProxy lets it keep its clients, and gives it no new ones. A reload ends that.
func (b Backend) IsPaused() bool { return b.Health == "DRAIN" }

// Pause has the running HAProxy drain a server. The config stays, so a restart of HAProxy leaves none out.
func (h HAProxy) Pause(ctx context.Context, name string) error {
	return h.tell(ctx, "take "+name+" out of rotation", "pause", name)
}

// Resume has it use that server again.
func (h HAProxy) Resume(ctx context.Context, name string) error {
	return h.tell(ctx, "put "+name+" back into rotation", "resume", name)
}

func (h HAProxy) tell(ctx context.Context, what, call, name string) error {
	if _, served := h.Block.Backends.Named(name); !served || h.Problem != nil || len(h.Block.Backends) == 1 {
		return nil
	}
	vars := blockVars(h.Cluster).With(script.Vars{"server": name})
	if err := h.Host.RunLocked(ctx, script.New(what, call, vars, host.PackagesLibrary, haproxyLibrary)); err != nil {
		return fmt.Errorf("on the load balancer %s: %w", h.Target.Name, err)
	}
	return nil
}

// Remove drops a server from our block.
func (h HAProxy) Remove(ctx context.Context, name string) error {
	return h.Host.RunLocked(ctx, EditBlock(h.Cluster, nil, name))
}

// PlanTeardown returns the task that removes our block, if there is one.
func (h HAProxy) PlanTeardown(needs ...*plan.Task) *plan.Task {
	if h.Problem != nil || h.Block.Cluster == "" {
		return nil
	}
	return h.task(plan.Reset, "remove the cluster from HAProxy", RemoveBlock(), needs)
}

func (h HAProxy) task(action plan.Action, detail string, change remote.Script, needs []*plan.Task) *plan.Task {
	return &plan.Task{
		Step:  plan.Step{Target: h.Target, Action: action, Detail: detail},
		Needs: plan.NonNil(needs...),
		Do:    func(ctx context.Context) error { return h.Host.RunLocked(ctx, change) },
	}
}

const (
	blockBegins = "# BEGIN kubectl-machines, cluster "
	blockEnds   = "# END kubectl-machines"
)

// A session lasts as long as a watch or an exec does. One whose API server is down is closed, so that the client moves on.
const blockHead = blockBegins + `%s
listen kubernetes-api
    bind %s
    mode tcp
    option tcplog
    option redispatch 1
    retries 3
    timeout connect 2s
    timeout check 5s
    timeout client 4h
    timeout server 4h
    option httpchk GET /readyz
    default-server check check-ssl verify none inter 2s downinter 500ms rise 1 fall 3 on-marked-down shutdown-sessions
`

const blockTail = `

listen kubernetes-api-stats
    bind %s mode 600
    mode http
    timeout connect 2s
    timeout client 5s
    timeout server 5s
    stats uri /
    stats admin if TRUE
` + blockEnds + "\n"

// Block is our part of a host's HAProxy.
type Block struct {
	// Cluster is empty if there is no block.
	Cluster  string
	Backends Backends
}

// BlockIn reads our block from a host's facts.
func BlockIn(haproxy host.HAProxy) (block Block) {
	const statusColumn = 17
	health := map[string]string{}
	for _, line := range haproxy.Statistics {
		cells := strings.Split(line, ",")
		if len(cells) > statusColumn && cells[0] == "kubernetes-api" {
			health[cells[1]] = cells[statusColumn]
		}
	}
	_, text, _ := strings.Cut(haproxy.Config, blockBegins)
	text, _, _ = strings.Cut(text, blockEnds)
	block.Cluster, _, _ = strings.Cut(text, "\n")
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) > 2 && words[0] == "server" {
			ip, _, _ := net.SplitHostPort(words[2])
			block.Backends = append(block.Backends, Backend{Name: words[1], IP: ip, Health: health[words[1]]})
		}
	}
	return block
}

// EditBlock returns the script that adds or replaces servers in our block, and drops others. It makes the block if need be.
func EditBlock(c kubeadm.Cluster, added Backends, dropped ...string) remote.Script {
	var lines []string
	for _, backend := range added {
		lines = append(lines, fmt.Sprintf("    server %s %s", backend.Name, net.JoinHostPort(backend.IP, kubeadm.APIPort)))
		dropped = append(dropped, backend.Name)
	}
	vars := script.Vars{"added": strings.Join(lines, "\n"), "dropped": strings.Join(dropped, " ")}
	return haproxyScript("set_servers", blockVars(c).With(vars))
}

// blockVars are for an edit of the block that keeps its servers.
func blockVars(c kubeadm.Cluster) script.Vars {
	_, port, _ := net.SplitHostPort(c.Endpoint)
	bind := ":" + port
	if strings.Contains(c.EndpointHost()+c.ServiceCIDR, ":") {
		bind = ":::" + port + " v4v6"
	}
	return script.Vars{
		"block_head":     fmt.Sprintf(blockHead, c.Name, bind),
		"block_tail":     fmt.Sprintf(blockTail, host.HAProxySocket),
		"added":          "",
		"dropped":        "",
		"haproxy_socket": host.HAProxySocket,
	}
}

// RemoveBlock returns the script that removes our block. It stops a HAProxy that has nothing else to serve.
func RemoveBlock() remote.Script {
	return haproxyScript("write_block ''", script.Vars{"haproxy_socket": host.HAProxySocket})
}

func haproxyScript(call string, vars script.Vars) remote.Script {
	return script.New("set up HAProxy", call, vars, host.PackagesLibrary, haproxyLibrary)
}
