package kube

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// Events is the API of Events.
func (c *Client) Events() API[corev1.Event] {
	return For[corev1.Event](c, corev1.SchemeGroupVersion.WithKind("Event"), "events")
}

// LogTail returns the last lines that a container has logged, in its current or its previous run.
func (c *Client) LogTail(ctx context.Context, pod *corev1.Pod, container string, previous bool) (string, error) {
	request := c.Pods().request("GET", pod.Namespace).Name(pod.Name).SubResource("log").
		Param("container", container).
		Param("previous", strconv.FormatBool(previous)).
		Param("tailLines", "50")
	log, err := read(request.Do(ctx))
	if err != nil {
		return "", explain("read the log of pod "+pod.Name, err)
	}
	return string(log), nil
}
