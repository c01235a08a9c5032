package hetzner

import (
	"strconv"
	"strings"
)

// cloudPrefix starts the provider ID that hcloud-ccm gives the Node of a cloud server.
const cloudPrefix = "hcloud://"

// ServerID returns the ID of the cloud server that a Node's provider ID names, if it names one.
func ServerID(providerID string) (int64, bool) {
	number, isCloud := strings.CutPrefix(providerID, cloudPrefix)
	id, err := strconv.ParseInt(number, 10, 64)
	return id, isCloud && err == nil
}

// IsDedicated reports whether a provider ID names a dedicated server, in the current form or the older one.
func IsDedicated(providerID string) bool {
	return strings.HasPrefix(providerID, "hrobot://") || strings.HasPrefix(providerID, cloudPrefix+"bm-")
}
