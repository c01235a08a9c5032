package kube

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// EachNode is Nodes().Each in protobuf, which costs both ends a fraction of what JSON does.
func (c *Client) EachNode(ctx context.Context, visit func(*corev1.Node)) error {
	api := c.Nodes()
	return api.pages(ctx, func() *rest.Request {
		return api.request("GET", "").Param("limit", strconv.Itoa(api.pageSize)).SetHeader("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON)
	}, func(body []byte) (string, error) {
		var page corev1.NodeList
		err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, &page)
		for i := range page.Items {
			visit(&page.Items[i])
		}
		return page.Continue, err
	})
}
