package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// reviewTimeout is the timeoutSeconds of the hooks.
const reviewTimeout = 5 * time.Second

// review is a request with its objects. Only an update has an old one.
type review[T any] struct {
	admission.Request
	object, old *T
}

// hook refuses what it cannot read or cannot judge.
func hook[T any](m *metrics, name string, judge func(context.Context, review[T]) (admission.Response, error)) *admission.Webhook {
	denials := m.denials.WithLabelValues(name)
	return &admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, request admission.Request) admission.Response {
		r := review[T]{Request: request}
		err := decode(request.Object, &r.object)
		if err == nil && request.Operation != admissionv1.Create {
			err = decode(request.OldObject, &r.old)
		}
		if err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		// The listener cancels each request's context when it begins to shut down, and then waits for the answer.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
		defer cancel()
		response, err := judge(ctx, r)
		if err != nil {
			return admission.Errored(http.StatusInternalServerError, fmt.Errorf("%w; try again, or see the webhook's log", err))
		}
		if !response.Allowed {
			denials.Inc()
		}
		return response
	})}
}

func decode[T any](raw runtime.RawExtension, object **T) error {
	if err := json.Unmarshal(raw.Raw, object); err != nil || *object == nil {
		return errors.New("the review lacks an object of the expected form") // The decoder's error may quote a secret.
	}
	return nil
}

func deny(format string, args ...any) (admission.Response, error) {
	return admission.Denied(fmt.Sprintf(format, args...)), nil
}
