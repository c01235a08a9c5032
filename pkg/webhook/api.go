package webhook

import (
	"context"
	"encoding/json"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// api is the API server. Answers are decoded into structs with only the fields that we need.
type api struct{ rest.Interface }

func newAPI(config *rest.Config) (api, error) {
	config = dynamic.ConfigFor(config)
	config.QPS = -1 // A review must not queue behind others.
	client, err := rest.UnversionedRESTClientFor(config)
	return api{client}, err
}

func call[T any](ctx context.Context, request *rest.Request, answer *T) error {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	raw, _ := result.Raw()
	return json.Unmarshal(raw, answer)
}

func (a api) can(ctx context.Context, user authenticationv1.UserInfo, what authorizationv1.ResourceAttributes) (bool, error) {
	review := authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: &what, User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
	}}
	for key, values := range user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	body, _ := json.Marshal(review)
	if err := call(ctx, a.Post().AbsPath("/apis/authorization.k8s.io/v1/subjectaccessreviews").Body(body), &review); err != nil {
		return false, fmt.Errorf("check the verb %s: %w", what.Verb, err)
	}
	return review.Status.Allowed, nil
}
