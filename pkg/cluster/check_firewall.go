package cluster

import (
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
)

// warnOfFirewall says what to open in a host's firewall, which we never change.
func (c Checker) warnOfFirewall(h *Host) {
	if h.Facts.Firewall == "" {
		return
	}
	ports := "10250/tcp, 30000-32767/tcp"
	if h.Spec.IsControlPlane() {
		ports = "6443/tcp, 2379-2380/tcp, " + ports
	}
	var commands []string
	for cidr := range strings.FieldsSeq(strings.ReplaceAll(c.Wanted.PodCIDR+" "+c.Wanted.ServiceCIDR, ",", " ")) {
		if h.Facts.Firewall == "ufw" {
			commands = append(commands, "ufw allow from "+cidr, "ufw route allow from "+cidr)
		} else {
			commands = append(commands, "firewall-cmd --permanent --zone=trusted --add-source="+cidr)
		}
	}
	if h.Facts.Firewall != "ufw" {
		commands = append(commands, "firewall-cmd --reload")
	}
	c.WarnOf(h, "%s is active, and is left as it is. Open %s. Open the VXLAN port, 8472/udp for flannel or 4789/udp for calico, to the other Nodes only: "+
		"VXLAN has no authentication. Trust the pod and service CIDRs with `%s`", h.Facts.Firewall, ports, strings.Join(commands, "; "))
}

// warnOfPublicVXLAN is for Nodes whose pod traffic would cross a public network, with nothing on the host to filter it.
func (c Checker) warnOfPublicVXLAN(h *Host) {
	if c.State.Addressing.CNI == "" || c.State.Addressing.OwnInterface || h.Facts.Firewall != "" {
		return
	}
	if addresses := addressing.Parse(h.IP); len(addresses) > 0 && !addresses[0].IsPrivate() {
		c.Warnf("Nodes have public addresses, and VXLAN has no authentication: have a firewall in front of them " +
			"admit its port, 8472/udp for flannel or 4789/udp for calico, from the other Nodes only")
	}
}
