// Package object names Kubernetes objects and describes their two sides:
// desired, as Git declares them, and live, as the cluster holds them.
package object

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// ID identifies an object. It has no version, because every version of a
// kind serves the same objects.
type ID struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Reference points at one incarnation of an object, as an event does.
type Reference struct {
	ID      ID
	Version string
	UID     types.UID
}

// Kinds that Trueup treats specially.
var (
	Namespace             = schema.GroupKind{Kind: "Namespace"}
	ConfigMap             = schema.GroupKind{Kind: "ConfigMap"}
	Secret                = schema.GroupKind{Kind: "Secret"}
	PersistentVolume      = schema.GroupKind{Kind: "PersistentVolume"}
	PersistentVolumeClaim = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	Pod                   = schema.GroupKind{Kind: "Pod"}
	ServiceAccount        = schema.GroupKind{Kind: "ServiceAccount"}
	StatefulSet           = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	VolumeSnapshot        = schema.GroupKind{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshot"}
	VolumeSnapshotContent = schema.GroupKind{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshotContent"}
	Job                   = schema.GroupKind{Group: "batch", Kind: "Job"}
	CRD                   = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	HPA                   = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}
	ScaledObject          = schema.GroupKind{Group: "keda.sh", Kind: "ScaledObject"}
)

// GroupKind returns the object's type.
func (id ID) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: id.Group, Kind: id.Kind}
}

// String reads like "Deployment.apps shop/web".
func (id ID) String() string {
	if id.Namespace == "" {
		return id.GroupKind().String() + " " + id.Name
	}
	return id.GroupKind().String() + " " + id.Namespace + "/" + id.Name
}

var generatedHash = regexp.MustCompile(`-[bcdfghkmt245-9]{10}$`)

// GetUnhashedName returns the name less the hash that a generator of kustomize's has appended.
func (id ID) GetUnhashedName() string {
	if id.GroupKind() != ConfigMap && id.GroupKind() != Secret {
		return id.Name
	}
	return generatedHash.ReplaceAllString(id.Name, "")
}

// Compare orders identities for stable output.
func Compare(a, b ID) int {
	return cmp.Or(
		strings.Compare(a.Group, b.Group),
		strings.Compare(a.Kind, b.Kind),
		strings.Compare(a.Namespace, b.Namespace),
		strings.Compare(a.Name, b.Name),
	)
}

// IsCustomResource reports whether the object's kind comes from outside Kubernetes.
func (id ID) IsCustomResource() bool {
	name, official := strings.CutSuffix(id.Group, ".k8s.io")
	if !official {
		// The server demands a dot in the group of every CRD.
		return strings.Contains(id.Group, ".")
	}
	switch name {
	case "admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination",
		"discovery", "events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization",
		"resource", "scheduling", "storage", "storagemigration":
		return false
	}
	return true
}

// IsClusterScoped reports whether the object is of a kind of Kubernetes' own that
// has no namespace. It is for when there is no cluster to ask.
func (id ID) IsClusterScoped() bool {
	switch name, _ := strings.CutSuffix(id.Group, ".k8s.io"); name {
	case "":
		return id.Kind == Namespace.Kind || id.Kind == "Node" || id.Kind == PersistentVolume.Kind
	case "admissionregistration", "apiextensions", "apiregistration", "flowcontrol.apiserver", "node", "storagemigration":
		return !id.IsCustomResource()
	case "storage":
		return id.Kind != "CSIStorageCapacity"
	}
	return !id.IsCustomResource() && slices.Contains([]string{
		"ClusterRole", "ClusterRoleBinding", "CertificateSigningRequest", "ClusterTrustBundle", "DeviceClass", "DeviceTaintRule",
		"IngressClass", "IPAddress", "PriorityClass", "ResourceSlice", "ServiceCIDR",
	}, id.Kind)
}
