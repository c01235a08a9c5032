package cluster

import (
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// RenewCerts plans to renew each control plane's certificates. It needs the API only at the end.
func (c *Cluster) RenewCerts() (*plan.Plan, error) {
	if err := c.exists(); err != nil {
		return nil, err
	}
	c.Cluster.CertSANs = c.certSANs()
	// The names of a host that is out of reach are unknown, so none can be told to be obsolete.
	if slices.ContainsFunc(c.Hosts, func(h *node.Host) bool { return h.Facts == nil && (h == c.Balancer || h.Is(clusterfile.ControlPlane)) }) {
		for _, h := range c.Serving() {
			c.Cluster.CertSANs = append(c.Cluster.CertSANs, c.droppedSANs(h)...)
		}
	}
	if unwell := c.Members.Unwell(); len(unwell) > 0 {
		c.Plan.Warn("etcd's member " + plan.Listed(unwell, " and ") + " is not well, so the API may be away while each of the others restarts")
	}
	var refusals, renewals []*plan.Task
	for _, h := range c.controlPlanes() {
		if len(h.Problems) == 0 && (h.State != node.Joined || h.ServingCert == nil) {
			h.Refuse("NotJoined", "run `kubectl machines cluster apply`", "it is %s, and serves no API", h.State)
		}
		if refusal := h.Refusal(plan.Renew); refusal != nil {
			refusals = append(refusals, refusal)
			continue
		}
		detail := "certificates that end on " + h.CertsExpire.Format(time.DateOnly) + "; restart the control plane"
		if missing := c.missingSANs(h); len(missing) > 0 {
			detail += "; add " + strings.Join(missing, ", ")
		}
		if dropped := c.droppedSANs(h); len(dropped) > 0 {
			detail += "; drop " + strings.Join(dropped, ", ")
		}
		registration := kubeadm.Node{Name: h.NodeName(), IP: h.APIFlag("advertise-address")}
		renewals = append(renewals, h.Task(plan.Renew, detail, func(ctx context.Context) error { return h.Change(ctx, kubeadm.Renew(c.Cluster, registration, h.Facts)) }))
	}
	if len(renewals) > 0 {
		renewals = append(renewals, &plan.Task{
			Step: plan.Step{Target: plan.Target{Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: "kubeadm-config"}, Action: plan.Update, Detail: "certSANs, for later joins"},
			Do:   c.storeCertSANs,
		})
	}
	c.Describe()
	c.Plan.Add("Check", refusals...)
	c.Plan.AddSerial("Renew", renewals...)
	c.Plan.Warn("a kubeconfig that you fetched before keeps its old end date; run `kubectl machines cluster kubeconfig` again")
	return &c.Plan, nil
}

// droppedSANs are the names that neither kubeadm nor the file gives the certificate.
func (c *Cluster) droppedSANs(h *node.Host) []string {
	return slices.DeleteFunc(h.ExtraSANs(), func(name string) bool { return slices.Contains(c.Cluster.CertSANs, name) })
}

func (c *Cluster) storeCertSANs(ctx context.Context) error {
	serving := c.Serving()
	for _, h := range serving {
		if err := c.Refresh(ctx, h); err != nil {
			return err
		}
	}
	plan.Doing(ctx, "wait for the API")
	return node.Persist(ctx, func(ctx context.Context) error {
		if err := c.Connect(ctx, serving...); err != nil {
			return err
		}
		return kubeadm.StoreCertSANs(ctx, c.Client, c.Cluster.CertSANs)
	})
}
