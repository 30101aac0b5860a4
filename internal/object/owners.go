package object

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Protection is why an object must not be deleted by cascade.
type Protection uint8

// The protections.
const (
	Unprotected Protection = iota
	// ProtectedData may hold what Git cannot restore.
	ProtectedData
	// ProtectedByMark is marked to be kept, or the agent depends on it.
	ProtectedByMark
)

// Dependent is a protected object.
type Dependent struct {
	ID         ID
	UID        types.UID
	Protection Protection
}

// OwnerGraph indexes protected objects by their owners at any depth. It does not change once it is built.
type OwnerGraph struct {
	ByOwner     map[types.UID][]Dependent
	ByOwnerKind map[schema.GroupKind][]Dependent
	// Claims are all the PersistentVolumeClaims, owned or not.
	Claims []Dependent
	// UnreadableKind, if set, could not be listed, so the graph may lack claims.
	UnreadableKind schema.GroupKind
}

// NewOwnerGraph returns an empty graph.
func NewOwnerGraph() *OwnerGraph {
	return &OwnerGraph{ByOwner: map[types.UID][]Dependent{}, ByOwnerKind: map[schema.GroupKind][]Dependent{}}
}

// Add indexes dependent under each of owners.
func (g *OwnerGraph) Add(dependent Dependent, owners []metav1.OwnerReference) {
	if dependent.ID.GroupKind() == PersistentVolumeClaim {
		g.Claims = append(g.Claims, dependent)
	}
	for _, owner := range owners {
		g.ByOwner[owner.UID] = append(g.ByOwner[owner.UID], dependent)
		g.ByOwnerKind[GetOwnerKind(owner)] = append(g.ByOwnerKind[GetOwnerKind(owner)], dependent)
	}
}

// GetOwnerKind returns the type that an owner reference points at.
func GetOwnerKind(owner metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}
