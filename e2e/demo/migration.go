package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func (d *demo) migration(ctx context.Context) (stopController func()) {
	crds, err := mc.CRDs()
	d.err = errors.Join(d.err, err)
	for _, crd := range crds {
		d.installCRD(ctx, crd)
	}
	d.create(ctx, mc.TokenSecret())
	set := d.create(ctx, mc.Set(d.create(ctx, mc.Deployment("workers")), "6d4b"))
	const worker = "workers-6d4b-x7k2p"
	d.create(ctx, apiserver.With(mc.OwnedBy(mc.Machine(worker), set), "status.nodeRef.name", worker))
	// Its provider ID is the sign of a cloud controller, without which the autoscaler is refused.
	d.create(ctx, apiserver.Parse(`{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {providerID: "hcloud://1"},
  status: {conditions: [{type: Ready, status: "True"}], nodeInfo: {kubeletVersion: v1.34.3}}}`, worker))
	project := d.cloud.Project(mc.Token)
	if d.HasCollector() {
		d.installCRD(ctx, mc.LegacyCRD())
		project.AddServer("db-1", "192.0.2.1", map[string]string{"team": "db"})
		d.create(ctx, mc.Node(d.create(ctx, mc.LegacyMachine("db-1")), "192.0.2.1"))
		d.err = errors.Join(d.err, d.StartCollector(ctx))
	} else {
		d.say("The legacy Machine is left out: moving it needs kube-controller-manager, which these Kubernetes programs lack.")
	}
	stopController = mc.Controller{}.Start(ctx, d.Server)

	d.say("An old fleet, with providerConfig, a datacenter and a retired server type:")
	d.kubectl(ctx, 0, "machines list")
	d.say("First the plan of its migration:")
	d.kubectl(ctx, 0, "machines migrate --server-type cx22=cx23 --dry-run=server")
	d.say("Now for real:")
	d.kubectl(ctx, 0, "machines migrate --server-type cx22=cx23 --yes")
	d.say("The deployment still has its one set, so no machine was replaced:")
	d.kubectl(ctx, 0, "get machinesets -n kube-system -o custom-columns=SET:.metadata.name,TYPE:..serverType,LOCATION:..location")
	if d.HasCollector() {
		d.say(fmt.Sprint("The server db-1 has the new Machine's UID, and kept its other label: ", project.Labels("db-1")))
	}
	d.say("A second run finds nothing:")
	d.kubectl(ctx, 0, "machines migrate --yes")
	return stopController
}
