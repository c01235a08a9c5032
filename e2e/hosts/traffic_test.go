//go:build e2e

package hosts

import (
	"strings"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// echo is a pod on each Node that answers with the Node's name, and a Service for them all.
const echo = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: echo}
spec:
  selector: {matchLabels: {app: echo}}
  template:
    metadata: {labels: {app: echo}}
    spec:
      terminationGracePeriodSeconds: 1
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
      - name: echo
        image: ` + lab.Image + `
        env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
        command: [sh, -c, "printf $NODE >/tmp/index.html; exec httpd -f -h /tmp"]
        readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}
---
{apiVersion: v1, kind: Service, metadata: {name: echo}, spec: {selector: {app: echo}, ports: [{port: 80}]}}
`

// takePods fails the test unless the Nodes can take pods right now. It does not wait.
func (u user) takePods(nodes ...string) {
	u.T.Helper()
	for _, node := range nodes {
		const holding = `jsonpath={.status.conditions[?(@.status=="True")].type}`
		testenv.Equal(u.T, "the conditions of "+node, u.Kubectl("get node -o", holding, node), "Ready")
		taints := u.Kubectl("get node -o jsonpath={.spec.taints[*].key}", node)
		testenv.Lacks(u.T, taints, "uninitialized")
	}
}

// echoPod waits for the Node's pod of echo, and returns its name and address.
func (u user) echoPod(node string) (name, address string) {
	u.T.Helper()
	const running = "get pods -l app=echo -o jsonpath={.items[*].metadata.name},{.items[*].status.podIP} " +
		"--field-selector status.phase=Running,spec.nodeName="
	u.Until("a pod runs on "+node, func() bool {
		name, address, _ = strings.Cut(u.Try(running+node).Stdout, ",")
		return address != ""
	})
	return name, address
}

// carryTraffic waits until a pod on each Node has reached the pod on every other, and the Service by its name.
func (u user) carryTraffic(nodes ...string) {
	u.T.Helper()
	u.Create(echo)
	pods, addresses := map[string]string{}, map[string]string{}
	for _, node := range nodes {
		pods[node], addresses[node] = u.echoPod(node)
	}
	for from, pod := range pods {
		ask := func(host string) string { return u.Try("exec " + pod + " -- timeout 3 wget -qO- " + host).Stdout }
		for to, address := range addresses {
			u.Until("the pod on "+from+" reaches that on "+to, func() bool { return ask(address) == to })
		}
		u.Until("the pod on "+from+" reaches the Service", func() bool {
			return ask("echo.default.svc.cluster.local") != ""
		})
	}
}
