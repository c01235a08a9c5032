package main

import "context"

func (d *demo) addon(ctx context.Context) {
	const file = `name: demo
addons:
  cluster-autoscaler:
    pools:
    - {name: small, serverType: %s, location: nbg1, min: 0, max: 5, cloudInitFile: user-data}
`
	d.write("user-data", "#cloud-config\n")
	d.write("retired.yaml", file, "cx22")
	d.write("cluster.yaml", file, "cx23")
	d.say("An add-on is checked against Hetzner before anything is written:")
	d.kubectl(ctx, 1, "machines addons install -f retired.yaml --yes")
	d.say("With a server type that is on sale:")
	d.kubectl(ctx, 0, "machines addons install -f cluster.yaml --wait=false --yes")
}
