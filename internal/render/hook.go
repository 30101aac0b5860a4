package render

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trueup-dev/trueup/internal/object"
)

// shouldSkipHook decides on an object that Helm or Argo CD would only run at some
// moment. As an ordinary one, a hook for the uninstall would run at once, and
// passing over a migration in silence is no better.
func shouldSkipHook(content map[string]any) (bool, error) {
	annotations := (&unstructured.Unstructured{Object: content}).GetAnnotations()
	choice, chosen := annotations[object.HookAnnotation]
	if chosen && choice != "apply" && choice != "skip" {
		return false, fmt.Errorf("annotation %s: %q is not a choice; use apply or skip", object.HookAnnotation, choice)
	}
	for _, key := range []string{argoHook, helmHook} {
		moments := strings.FieldsFunc(annotations[key], func(r rune) bool { return r == ',' || r == ' ' })
		switch {
		case len(moments) == 0:
		case !slices.ContainsFunc(moments, func(moment string) bool { return moment != "Skip" && !strings.HasPrefix(moment, "test") }):
			// Neither tool would apply these in a deployment.
			return true, nil
		case chosen:
			return choice == "skip", nil
		default:
			return false, fmt.Errorf("it is a hook (%s: %s), and Trueup runs none; annotate it %s: apply to make it an ordinary object, or skip to leave it out",
				key, annotations[key], object.HookAnnotation)
		}
	}
	return false, nil
}

const helmHook, argoHook = "helm.sh/hook", "argocd.argoproj.io/hook"
