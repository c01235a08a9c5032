package ops

import (
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// RenewCerts plans to renew each control plane's certificates. It needs the API only at the end, so it works after they have expired.
func RenewCerts(session *cluster.Session, spec cluster.Spec, state cluster.State) (*plan.Plan, error) {
	if !state.Phase.HasControlPlane() {
		return nil, state.Err
	}
	d := newDraft(session, spec, state)
	d.wanted.CertSANs = renewedSANs(spec, state)
	if unhealthy := state.EtcdMembers.Unhealthy(); len(unhealthy) > 0 {
		d.findings.Warnf("etcd's member %s is not healthy, so the API may be unreachable while each of the others restarts", plan.Listed(unhealthy, " and "))
	}

	var failed []*plan.Task
	var turns []turn
	var renewed cluster.Hosts
	for _, h := range state.Hosts.ControlPlanes() {
		if d.findings.Clear(h) && (h.State != cluster.Joined || h.Facts.ControlPlane.ServingCert == nil) {
			d.findings.AddProblem(h, plan.Failf(reason.NotJoined, "it is %s, and serves no API", h.State).Thenf("run `kubectl machines cluster apply`"))
		}
		if !d.findings.Clear(h) {
			failed = append(failed, d.failedTask(h, plan.Renew))
			continue
		}
		renew := d.run(h, kubeadm.Renew(d.wanted, h.NodeName, h.Facts))
		turns = append(turns, turn{host: h, detail: d.describeRenewal(h), change: renew, stopsAPI: true})
		renewed = append(renewed, h)
	}
	d.plan.Add("Check", failed...)
	d.planBalance()
	restarts := d.planRolling(rolling{action: plan.Renew, stage: "Renew"}, turns)
	if len(renewed) > 0 {
		config := plan.Target{Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: "kubeadm-config"}
		d.plan.Add("Record", &plan.Task{
			Step:  plan.Step{Target: config, Action: plan.Update, Detail: "certSANs, for later joins"},
			Needs: restarts,
			Do:    func(ctx context.Context) error { return d.storeCertSANs(ctx, renewed) },
		})
	}
	d.findings.Warnf("a kubeconfig that you fetched before keeps its old expiry date; run `kubectl machines cluster kubeconfig` again")
	return d.finish(), nil
}

// renewedSANs returns the extra names for the new certificates.
// The names of a host that is out of reach are unknown, so then no name is taken to be obsolete.
func renewedSANs(spec cluster.Spec, state cluster.State) []string {
	names := certSANs(spec, state)
	if !state.Hosts.Where(servesAPI).Any(func(h *cluster.Host) bool { return !h.Reached }) {
		return names
	}
	for _, h := range state.Hosts.JoinedControlPlanes() {
		names = append(names, droppedSANs(h, names)...)
	}
	return names
}

// droppedSANs returns the names of a control plane's certificate that come neither from kubeadm nor from the list.
func droppedSANs(h *cluster.Host, kept []string) []string {
	return slices.DeleteFunc(h.Facts.ExtraSANs(), func(name string) bool { return slices.Contains(kept, name) })
}

func (d draft) describeRenewal(h *cluster.Host) string {
	detail := "certificates that expire on " + h.Facts.ControlPlane.CertsExpire.Format(time.DateOnly) + "; restart the control plane"
	if missing := missingSANs(d.spec, h); len(missing) > 0 {
		detail += "; add " + strings.Join(missing, ", ")
	}
	if dropped := droppedSANs(h, d.wanted.CertSANs); len(dropped) > 0 {
		detail += "; drop " + strings.Join(dropped, ", ")
	}
	return detail
}

func (d draft) storeCertSANs(ctx context.Context, renewed cluster.Hosts) error {
	plan.Doing(ctx, "wait for the API")
	if err := d.session.Reconnect(ctx, d.spec, renewed); err != nil {
		return err
	}
	return kube.RetryTransient(ctx, func(ctx context.Context) error {
		return kubeadm.StoreCertSANs(ctx, d.session.API(), d.wanted.CertSANs)
	})
}
