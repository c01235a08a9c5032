package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
)

// longestMessage cuts the message of a set's Event, which repeats its cause for each missing Machine.
const longestMessage = 500

// history is what the Events of one object tell. machine-controller reports most failures only there.
type history struct {
	// warning is the message of the latest Warning, and warned is its time.
	warning string
	warned  time.Time
	// served is when a Machine's server was last created or found.
	served time.Time
}

// failure returns the latest Warning, unless the Machine has got its server since.
func (h history) failure() string {
	if h.warned.After(h.served) {
		return h.warning
	}
	return ""
}

// event has the fields that we read of an Event.
type event struct {
	Metadata struct {
		CreationTimestamp metav1.Time `json:"creationTimestamp"`
	} `json:"metadata"`
	InvolvedObject struct {
		UID types.UID `json:"uid"`
	} `json:"involvedObject"`
	Type          string             `json:"type"`
	Reason        string             `json:"reason"`
	Message       string             `json:"message"`
	LastTimestamp metav1.Time        `json:"lastTimestamp"`
	EventTime     metav1.MicroTime   `json:"eventTime"`
	Series        corev1.EventSeries `json:"series"`
}

// lastSeen returns the first time that is set. Which one that is depends on the API that wrote the Event.
func (e *event) lastSeen() time.Time {
	for _, seen := range []time.Time{e.Series.LastObservedTime.Time, e.LastTimestamp.Time, e.EventTime.Time} {
		if !seen.IsZero() {
			return seen
		}
	}
	return e.Metadata.CreationTimestamp.Time
}

// readEvents returns the histories by UID, so that none passes to a later object of the same name.
// It returns nil with an error.
func readEvents(ctx context.Context, client *kube.Client, namespace string) (map[types.UID]history, error) {
	histories := map[types.UID]history{}
	ours := fields.OneTermEqualSelector("involvedObject.apiVersion", machine.Group+"/"+machine.Version)
	err := kube.As[event](client.Events()).Where(ours).Each(ctx, namespace, "", func(e *event, _ []byte) {
		h, seen := histories[e.InvolvedObject.UID], e.lastSeen()
		switch {
		case e.Type == corev1.EventTypeWarning && !seen.Before(h.warned):
			h.warning, h.warned = fmt.Sprintf("%.*s", longestMessage, e.Message), seen
		case slices.Contains([]string{"Created", "InstanceFound"}, e.Reason) && seen.After(h.served):
			h.served = seen
		}
		histories[e.InvolvedObject.UID] = h
	})
	if err != nil {
		return nil, err
	}
	return histories, nil
}
