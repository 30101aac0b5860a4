package object

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
)

// Desired is an object as Git declares it. The content stays encoded, as most
// passes need only the digest.
type Desired struct {
	ID      ID
	Version string
	// File is the repository file that the object came from.
	File string
	// JSON is the content, without the namespace or Trueup's labels.
	JSON   []byte
	Digest Digest

	// SensitiveValues are those of its values that hold something decrypted, or from a Secret.
	SensitiveValues []string
	// SensitiveKeys are the map keys that came from a variable in a Secret.
	SensitiveKeys []string

	Marks Marks
	Wave  Wave
	// Replace is whether a change to an immutable field may delete it.
	Replace bool
	// SetsReplicas is whether Git sets spec.replicas.
	SetsReplicas bool
	// HasTTL marks a Job that the cluster removes some time after it ends.
	HasTTL bool
	// JobSpec is the digest of such a Job's spec.
	JobSpec Digest
	// DeletesClaimsOnScale marks a StatefulSet whose retention policy deletes the claims of removed replicas.
	DeletesClaimsOnScale bool
	// ScaleTarget is an autoscaler's target, less the namespace.
	ScaleTarget *ID
	// Definition is the kind that a CRD adds.
	Definition *Definition
}

// Definition is what a CRD says about its kind.
type Definition struct {
	Kind       schema.GroupKind
	Namespaced bool
}

// NewDesired encodes a rendered object. It takes the namespace out of content.
func NewDesired(content map[string]any, file string) (Desired, error) {
	u := unstructured.Unstructured{Object: content}
	gvk := u.GroupVersionKind()
	d := Desired{
		ID:      ID{Group: gvk.Group, Kind: gvk.Kind, Namespace: u.GetNamespace(), Name: u.GetName()},
		Version: gvk.Version,
		File:    file,
	}
	u.SetNamespace("")

	spec, _ := content["spec"].(map[string]any)
	d.SetsReplicas = spec["replicas"] != nil
	switch d.ID.GroupKind() {
	case Job:
		d.HasTTL = spec["ttlSecondsAfterFinished"] != nil
	case StatefulSet:
		d.DeletesClaimsOnScale = text(content, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete"
	case HPA, ScaledObject:
		d.ScaleTarget = new(ReadScaleTarget(content))
	case CRD:
		d.Definition = new(ReadDefinition(content))
	}

	if err := d.readMarks(u.GetLabels(), u.GetAnnotations()); err != nil {
		return d, err
	}

	var err error
	d.JSON, err = json.Marshal(content)
	return d, err
}

// ErrAnnotation is an annotation of Trueup's whose value means nothing.
var ErrAnnotation = errors.New("annotation")

func (d *Desired) readMarks(labels, annotations map[string]string) error {
	var invalidKey string
	if d.Wave, invalidKey = readWave(annotations); invalidKey != "" {
		return fmt.Errorf("%w %s: %q is not a whole number; write it like \"-1\"", ErrAnnotation, invalidKey, annotations[invalidKey])
	}
	value, isSet := annotations[ReplaceAnnotation]
	if isSet && value != "true" && value != "false" {
		return fmt.Errorf("%w %s: %q is not a choice; use \"true\" or \"false\"", ErrAnnotation, ReplaceAnnotation, value)
	}
	d.Marks = ReadMarks(labels, annotations)
	d.Replace = value == "true" || d.Marks.Force
	return nil
}

// ComputeDigests sets Digest and JobSpec.
func (d *Desired) ComputeDigests(key Key) {
	d.Digest = key.Sum(d.JSON)
	if d.HasTTL {
		// NewDesired encoded JSON, so it decodes.
		content, _ := Decode(d.JSON)
		d.JobSpec = key.Sum(Encode(content["spec"]))
	}
}

// HasSensitiveValues reports whether the object holds something decrypted, or from a Secret.
func (d Desired) HasSensitiveValues() bool { return len(d.SensitiveValues)+len(d.SensitiveKeys) > 0 }

// GroupVersionKind returns the type in the version that Git uses.
func (d Desired) GroupVersionKind() schema.GroupVersionKind {
	return d.ID.GroupKind().WithVersion(d.Version)
}

// String reads like "Job.batch shop/migrate (apps/shop/job.yaml)".
func (d Desired) String() string {
	return fmt.Sprintf("%s (%s)", d.ID, d.File)
}

// BuildContent decodes the object as the given agent and sync apply it.
func (d Desired) BuildContent(agent, sync string) (map[string]any, error) {
	content, err := Decode(d.JSON)
	if err != nil {
		return nil, err
	}
	u := unstructured.Unstructured{Object: content}
	u.SetNamespace(d.ID.Namespace)
	labels := u.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	labels[AgentLabel], labels[SyncLabel] = agent, sync
	u.SetLabels(labels)
	return content, nil
}

// Decode parses an unstructured object.
func Decode(data []byte) (map[string]any, error) {
	var content map[string]any
	if err := json.Unmarshal(data, &content); err != nil {
		return nil, fmt.Errorf("decode object: %w", err)
	}
	return content, nil
}

// ReadScaleTarget returns the workload of an HPA or a KEDA ScaledObject.
func ReadScaleTarget(autoscaler map[string]any) ID {
	ref := func(key string) string { return text(autoscaler, "spec", "scaleTargetRef", key) }
	// KEDA lets the type default to a Deployment.
	gvk := schema.FromAPIVersionAndKind(cmp.Or(ref("apiVersion"), "apps/v1"), cmp.Or(ref("kind"), "Deployment"))
	return ID{Group: gvk.Group, Kind: gvk.Kind, Namespace: text(autoscaler, "metadata", "namespace"), Name: ref("name")}
}

// ReadDefinition returns the kind that a CRD adds.
func ReadDefinition(crd map[string]any) Definition {
	return Definition{
		Kind:       schema.GroupKind{Group: text(crd, "spec", "group"), Kind: text(crd, "spec", "names", "kind")},
		Namespaced: text(crd, "spec", "scope") != "Cluster",
	}
}

func text(content map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(content, path...)
	return value
}

// ListScalars returns the text of each scalar of an unstructured object.
func ListScalars(content any) (values []string) {
	switch content := content.(type) {
	case map[string]any:
		for _, value := range content {
			values = append(values, ListScalars(value)...)
		}
	case []any:
		for _, value := range content {
			values = append(values, ListScalars(value)...)
		}
	case nil:
	default:
		values = []string{fmt.Sprint(content)}
	}
	return values
}
