package addons

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Download plans to save the add-ons' manifests, laid out as upstream has them, and a list of their images.
func Download(ctx context.Context, request Request, dir string) (*plan.Plan, error) {
	if len(request.Names) == 0 && request.File == nil {
		request.Names = Names()
	}
	r, err := newRun(ctx, nil, request)
	if err != nil {
		return nil, err
	}
	jobs, err := r.jobs()
	var tasks []*plan.Task
	earlier, _ := os.ReadFile(filepath.Join(dir, "images.txt"))
	images := strings.Fields(string(earlier))
	for _, j := range jobs {
		files, used, err := j.download(ctx)
		images = append(images, used...)
		if err != nil {
			tasks = append(tasks, &plan.Task{Step: plan.Step{Target: j.target(), Action: plan.Read}, Problem: err})
		}
		for path, data := range files {
			tasks = append(tasks, save(filepath.Join(dir, filepath.FromSlash(path)), data))
		}
	}
	slices.Sort(images)
	list := save(filepath.Join(dir, "images.txt"), []byte(strings.Join(slices.Compact(images), "\n")+"\n"))
	list.Needs = slices.Clone(tasks)
	r.plan.Add("Save", append(tasks, list)...)
	return &r.plan, err
}

func (j *job) download(ctx context.Context) (files map[string][]byte, images []string, err error) {
	if j.name == autoscalerName { // Its pools make no difference to its image.
		j.record.Cluster = "any"
		j.record.layer(nil, map[string]string{"pools": "[{name: any, serverType: any, location: any}]"})
	}
	objects, err := j.objects(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, object := range objects {
		images = append(images, imagesOf(object)...)
	}
	pin, err := pinFor(j.name, j.kubernetes, clusterfile.Release{Version: j.record.Version})
	files = j.fetched
	for n := 0; err == nil && n < len(pin.hashes); n++ { // A pinned release comes with all its variants.
		if files[pin.file(n).path], err = j.source.fetch(ctx, pin.file(n)); err != nil {
			return nil, nil, err
		}
	}
	return files, images, nil
}

func imagesOf(object *kube.Object) (images []string) {
	for _, key := range []string{"initContainers", "containers"} {
		containers, _, _ := unstructured.NestedSlice(object.Object, "spec", "template", "spec", key)
		for _, container := range containers {
			fields, _ := container.(map[string]any)
			image, _ := fields["image"].(string)
			images = append(images, image)
		}
	}
	if image, found, _ := unstructured.NestedString(object.Object, "data", "SYSTEM_UPGRADE_JOB_KUBECTL_IMAGE"); found {
		images = append(images, image)
	}
	return images
}

func save(path string, data []byte) *plan.Task {
	task := &plan.Task{Step: plan.Step{Target: plan.Target{Kind: "File", Name: path}, Action: plan.Create}}
	if old, _ := os.ReadFile(path); !slices.Equal(old, data) {
		task.Do = func(context.Context) error {
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				return err
			}
			return os.WriteFile(path, data, 0o644)
		}
	}
	return task
}
