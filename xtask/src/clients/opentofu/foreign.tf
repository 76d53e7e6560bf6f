resource "kubernetes_config_map_v1" "foreign" {
  metadata {
    name      = "foreign"
    namespace = local.namespace
  }
  data = { made = "elsewhere" }
}
