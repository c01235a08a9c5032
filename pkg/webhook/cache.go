package webhook

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
)

// pageSize is small, since a CRD may take a megabyte.
const pageSize = 5

// record is the little that we keep of a CRD, schema, export or binding.
type record struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		rules.Resource
		Resources []kcp.Resource `json:"resources"`
		Reference kcp.Reference  `json:"reference"`
	} `json:"spec"`
	Status struct {
		AcceptedNames rules.Names    `json:"acceptedNames"`
		IdentityHash  string         `json:"identityHash"`
		Phase         string         `json:"phase"`
		Conditions    kcp.Conditions `json:"conditions"`
	} `json:"status"`
}

// DeepCopyObject need not copy: a record never changes.
func (r *record) DeepCopyObject() runtime.Object { return r }

// trimmed drops other tools' annotations, of which one may hold the whole object.
func (r *record) trimmed() *record {
	maps.DeleteFunc(r.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, "kubectl-machines.dev/") })
	r.ObjectMeta = metav1.ObjectMeta{Name: r.Name, UID: r.UID, ResourceVersion: r.ResourceVersion, Annotations: r.Annotations}
	return r
}

// records follows one resource, which the cluster need not have yet.
type records struct {
	api      api
	path     string
	informer cache.SharedIndexInformer
	absent   atomic.Bool
}

func newRecords(api api, path string, keys func(*record) []string) *records {
	r := &records{api: api, path: path}
	source := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: r.list, WatchFuncWithContext: r.watch}, r)
	r.informer = cache.NewSharedIndexInformer(source, &record{}, 0, cache.Indexers{
		"key": func(object any) ([]string, error) { return keys(object.(*record)), nil },
	})
	return r
}

func (r *records) ready() bool { return r.informer.HasSynced() || r.absent.Load() }

// having returns the records that have the key.
func (r *records) having(key string) []*record {
	objects, _ := r.informer.GetIndexer().ByIndex("key", key) // It fails only for an unknown index.
	found := make([]*record, len(objects))
	for i, object := range objects {
		found[i] = object.(*record)
	}
	return found
}

// find asks the server for what the cache lacks, since it may have been made a moment ago.
func (r *records) find(ctx context.Context, name string) (*record, error) {
	if object, cached, _ := r.informer.GetStore().GetByKey(name); cached {
		return object.(*record), nil
	}
	if name == "" || len(rest.IsValidPathSegmentName(name)) > 0 {
		return nil, nil
	}
	live := &record{}
	err := call(ctx, r.api.Get().AbsPath(r.path, name), live)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// list pages whatever the options say: a list from the server's cache would come whole.
func (r *records) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all := &metav1.List{}
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		for *all = (metav1.List{}); ; {
			var page struct {
				Metadata metav1.ListMeta `json:"metadata"`
				Items    []*record       `json:"items"`
			}
			err := call(ctx, r.api.Get().AbsPath(r.path).Param("limit", strconv.Itoa(pageSize)).Param("continue", all.Continue), &page)
			if apierrors.IsNotFound(err) {
				r.absent.Store(true)
				return false, nil
			}
			for _, item := range page.Items {
				all.Items = append(all.Items, runtime.RawExtension{Object: item.trimmed()})
			}
			if all.ListMeta = page.Metadata; err != nil || all.Continue == "" {
				return true, err
			}
		}
	})
	return all, err
}

func (r *records) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	stream, err := r.api.Get().AbsPath(r.path).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Param("watch", "true").Stream(ctx)
	if err != nil {
		return nil, err
	}
	return watch.NewStreamWatcher(events{stream, json.NewDecoder(stream)}, apierrors.NewClientErrorReporter(http.StatusInternalServerError, "GET", "ClientWatchDecoding")), nil
}

// IsWatchListSemanticsUnSupported keeps the informer to our own paging.
func (*records) IsWatchListSemanticsUnSupported() bool { return true }

type events struct {
	stream  io.Closer
	decoder *json.Decoder
}

func (e events) Close() { _ = e.stream.Close() }

func (e events) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := e.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	if status := new(metav1.Status); event.Type == watch.Error {
		return event.Type, status, json.Unmarshal(event.Object, status)
	}
	object := &record{}
	err := json.Unmarshal(event.Object, object)
	return event.Type, object.trimmed(), err
}
