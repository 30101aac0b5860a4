package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
)

// Values follows the ConfigMaps and Secrets that hold variables, with one watch for each. It is safe for concurrent use.
type Values struct {
	watches *Watches
	// changed is told of any change. It must not block.
	changed func()

	mu   sync.Mutex
	data map[object.ID]map[string]string
}

// NewValues returns a set that follows nothing yet.
func NewValues(watches *Watches, changed func()) *Values {
	return &Values{watches: watches, changed: changed, data: map[object.ID]map[string]string{}}
}

// Get returns an object's data, or nil if it is absent.
func (v *Values) Get(ctx context.Context, id object.ID) (map[string]string, error) {
	resource := getValuesResource(id)
	if err := v.watches.client.checkNamespace(resource, id.Namespace); err != nil {
		return nil, err
	}
	err := v.watches.Ensure(ctx, resource, Query{Namespace: id.Namespace, Fields: "metadata.name=" + id.Name}, valuesHandler{v, id})
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.data[id], err
}

// GetValues reads a ConfigMap's or a Secret's data once. It is nil if the object is absent.
func (c *Client) GetValues(ctx context.Context, id object.ID) (map[string]string, error) {
	item, err := c.Get(ctx, getValuesResource(id), id)
	return decodeData(id, item), err
}

func getValuesResource(id object.ID) Resource {
	if id.GroupKind() == object.Secret {
		return Resource{object.Secret.WithVersion("v1"), "secrets", true}
	}
	return ConfigMaps
}

func decodeData(id object.ID, item []byte) map[string]string {
	var configMap corev1.ConfigMap
	var secret corev1.Secret
	if id.GroupKind() == object.Secret && json.Unmarshal(item, &secret) != nil || id.GroupKind() != object.Secret && json.Unmarshal(item, &configMap) != nil {
		return nil
	}
	data := map[string]string{}
	maps.Copy(data, configMap.Data)
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data
}

type valuesHandler struct {
	*Values
	id object.ID
}

func (v valuesHandler) OnList(items [][]byte, _ string) { v.OnChange(append(items, nil)[0], false) }

func (v valuesHandler) OnChange(item []byte, deleted bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, known := v.data[v.id]
	if v.data[v.id] = nil; !deleted {
		v.data[v.id] = decodeData(v.id, item)
	}
	if known {
		v.changed()
	}
}

// DescribeError is ExplainError for an error that can hold no secret value of ours.
func DescribeError(err error) string { return ExplainError(err, new(redact.Secrets)) }
