// Command flannel-cni stands in for Flannel's CNI plugin. It hands each call to the bridge plugin,
// with addresses from the subnet that flanneld has leased.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"strings"
)

const subnetFile = "/run/flannel/subnet.env"

type object = map[string]any

func main() {
	err := run()
	if err == nil {
		return
	}
	// If the bridge plugin has failed, it has printed its own error.
	if !errors.As(err, new(*exec.ExitError)) {
		_ = json.NewEncoder(os.Stdout).Encode(object{"code": 999, "msg": err.Error()})
	}
	os.Exit(1)
}

func run() error {
	var call struct {
		Name, CNIVersion string
		Delegate         object
	}
	if err := json.NewDecoder(os.Stdin).Decode(&call); err != nil {
		return err
	}
	config, err := bridgeConfig()
	if err != nil && os.Getenv("CNI_COMMAND") == "DEL" {
		return nil // With no subnet, no pod has been given an address.
	}
	if err != nil {
		return err
	}
	config["name"], config["cniVersion"] = call.Name, call.CNIVersion
	maps.Copy(config, call.Delegate)
	input, err := json.Marshal(config)
	if err != nil {
		return err
	}
	directory, _, _ := strings.Cut(os.Getenv("CNI_PATH"), ":")
	bridge := exec.Command(directory + "/bridge")
	bridge.Stdin, bridge.Stdout, bridge.Stderr = bytes.NewReader(input), os.Stdout, os.Stderr
	return bridge.Run()
}

// bridgeConfig turns flanneld's subnet file into settings of the bridge plugin.
func bridgeConfig() (object, error) {
	text, err := os.ReadFile(subnetFile)
	if err != nil {
		return nil, err
	}
	leased := map[string]string{}
	for line := range strings.FieldsSeq(string(text)) {
		name, value, _ := strings.Cut(line, "=")
		leased[name] = value
	}
	subnet, err := netip.ParsePrefix(leased["FLANNEL_SUBNET"])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", subnetFile, err)
	}
	return object{
		"type":      "bridge",
		"isGateway": true,
		"ipMasq":    leased["FLANNEL_IPMASQ"] != "true",
		"mtu":       json.Number(leased["FLANNEL_MTU"]),
		"ipam": object{
			"type":   "host-local",
			"subnet": subnet.Masked(),
			"routes": []object{{"dst": leased["FLANNEL_NETWORK"]}},
		},
	}, nil
}
