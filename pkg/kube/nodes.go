package kube

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// EachNode is Nodes().Each in protobuf, which costs both ends a fraction of what JSON does.
func (c *Client) EachNode(ctx context.Context, visit func(*corev1.Node)) error {
	for next := ""; ; {
		var page corev1.NodeList
		body, err := read(c.Nodes().request("GET", "").Param("limit", strconv.Itoa(c.Nodes().pageSize)).Param("continue", next).
			SetHeader("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON).Do(ctx))
		if err == nil {
			err = runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, &page)
		}
		if err != nil {
			return explain("list nodes", err)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if next = page.Continue; next == "" {
			return nil
		}
	}
}
