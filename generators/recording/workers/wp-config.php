<?php
// WordPress with no timers, update checks, mail or calls out. Each statement ends in its request's tag.
define('DB_NAME', 'blog');
define('DB_USER', 'blog');
define('DB_PASSWORD', '');
define('DB_HOST', getenv('BLOG_DATABASE'));
define('DB_CHARSET', 'utf8mb4');
define('DISABLE_WP_CRON', true);
foreach (['AUTH', 'SECURE_AUTH', 'LOGGED_IN', 'NONCE'] as $use) {
    define("{$use}_KEY", "throwaway $use key");
    define("{$use}_SALT", "throwaway $use salt");
}
$table_prefix = 'wp_';

require_once ABSPATH . 'wp-includes/plugin.php';
add_filter('pre_http_request', fn() => new WP_Error('offline', 'Calls out are switched off.'));
add_filter('pre_wp_mail', fn() => true);
add_filter('comment_flood_filter', fn() => false, 99);  // the clients type faster than people
add_action('init', function () {
    foreach (['core', 'plugins', 'themes'] as $part) {
        remove_action('admin_init', "_maybe_update_$part");
    }
});
if ($tag = $_SERVER['HTTP_X_REQUEST_TAG'] ?? '') {
    // The server trims the same characters from the end of an untagged statement.
    add_filter('query', fn($sql) => rtrim($sql, " \t\r\n;") . " /*request $tag*/", 99);
}

require_once ABSPATH . 'wp-settings.php';
